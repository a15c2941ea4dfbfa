"""fast-dqn against DQN, and where its gain comes from."""

from tdax.experiments import TITLES
from tdax.experiments.grl_claims import to_converge

from tdax import Claim, Curves, Mean, Scoreboard, Study

WITHOUT = {
    "scaled inputs": "fast-dqn:input_scale=0",
    "layer norm": "fast-dqn:layer_norm=false",
    "scaled values": "fast-dqn:value_scale=1",
    "n-step returns": "fast-dqn:n_step=1",
    "advantage learning": "fast-dqn:advantage=0",
    "a second update": "fast-dqn:updates=1",
    "an annealed rate": "fast-dqn:anneal=0,learning_rate=0.001",
}
WITH = {
    "the R-RU as a model": "fast-dqn+generated:source=model,start_episode=1",
    "generated replay": "fast-dqn+generated:start_episode=1",
}

studies = [
    study
    for env, episodes in (("cartpole", 80), ("mountain-car", 40))
    for study in (
        Study(
            f"{env}-grl",
            {"DQN": "dqn", "fast-dqn": "fast-dqn"},
            name=f"fast-dqn-{env}",
            title=f"fast-dqn against DQN on {TITLES[env + '-grl']}",
            claims=[
                Claim(
                    f"fast-dqn converges in fewer {cost}",
                    "fast-dqn",
                    "<",
                    "DQN",
                    to_converge(f"{env}-grl", cost),
                )
                for cost in ("episodes", "steps", "seconds")
            ],
        ),
        Study(
            f"{env}-grl",
            {"fast-dqn": "fast-dqn"}
            | {f"without {part}": agent for part, agent in WITHOUT.items()}
            | {f"with {part}": agent for part, agent in WITH.items()},
            name=f"ablation-{env}",
            title=f"The parts of fast-dqn on {TITLES[env + '-grl']}",
            episodes=episodes,
            figure=Scoreboard(),
            claims=[
                *(
                    Claim(f"It helps to have {part}", "fast-dqn", "<", f"without {part}")
                    for part in WITHOUT
                ),
                *(
                    Claim(f"It helps to add {part}", f"with {part}", "<", "fast-dqn")
                    for part in WITH
                ),
            ],
        ),
    )
]

# None of these had a part in choosing its settings, but Acrobot.
TEN = [
    "Acrobot-v1",
    *(
        f"{name}-bsuite"
        for name in ("DeepSea", "DiscountingChain", "SimpleBandit", "UmbrellaChain")
    ),
    *(
        f"{name}-misc"
        for name in ("BernoulliBandit", "FourRooms", "FrozenLake", "GaussianBandit", "MetaMaze")
    ),
]
studies.append(
    Study(
        TEN,
        {"DQN": "dqn", "fast-dqn": "fast-dqn"},
        name="fast-dqn-ten",
        title="fast-dqn against DQN on ten problems",
        seeds=range(10_000, 10_005),
        steps=30_000,
        every=500,
        evaluate=20,
        score=Mean("greedy_return"),
        figure=Curves("greedy_return"),
        claims=[Claim("fast-dqn has the higher IQM", "fast-dqn", ">", "DQN", aggregate="iqm")],
    )
)
