"""fast-dqn against DQN, and where its gain comes from."""

from tdax.experiments import TITLES
from tdax.experiments.grl_claims import to_converge

from tdax import Claim, Scoreboard, Study

WITHOUT = {
    "scaled inputs": "fast-dqn:input_scale=0",
    "layer norm": "fast-dqn:layer_norm=false",
    "scaled values": "fast-dqn:value_scale=1",
    "n-step returns": "fast-dqn:n_step=1",
    "advantage learning": "fast-dqn:advantage=0",
    "early exploration": "fast-dqn:early_epsilon=0",
    "a small epsilon": "fast-dqn:epsilon=0.1",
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

# These two gains are small, so they get more seeds.
SCHEDULES = "early exploration", "an annealed rate"
studies.append(
    Study(
        "cartpole-grl",
        {"fast-dqn": "fast-dqn"} | {f"without {part}": WITHOUT[part] for part in SCHEDULES},
        name="ablation-schedules",
        title="The schedules of fast-dqn on CartPole",
        episodes=60,
        figure=Scoreboard(),
        claims=[Claim(f"It helps to have {p}", "fast-dqn", "<", f"without {p}") for p in SCHEDULES],
    )
)
