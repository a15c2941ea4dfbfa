"""The controls that GRL's paper lacks."""

from tdax.experiments.grl_claims import to_converge

from tdax import Claim, Curves, Study

# A GRL run costs about as much as a DQN run with this many updates for each step.
EQUAL_TIME = "DQN, 3 updates a step"


def controls(env: str, shown: str, start_episode: int) -> Study:
    return Study(
        f"{env}-grl",
        {
            "DQN": "dqn",
            EQUAL_TIME: "dqn:updates=3",
            "GRL": "grl",
            "GRL, k = 0": "grl:k=0",
            "R-RU's outcomes": "grl:source=rru",
            "True dynamics": "grl:source=dynamics",
        },
        name=f"grl-controls-{env}",
        title=f"Controls for GRL on {env}",
        settings={"start_episode": start_episode},
        figure=Curves(shown, smooth=10),
        claims=[
            Claim(f"Control: {text} ({cost})", a, "<", b, to_converge(f"{env}-grl", cost))
            for text, a, b in (
                ("the KL term speeds GRL up", "GRL", "GRL, k = 0"),
                ("the generator's outcomes beat the R-RU's", "GRL", "R-RU's outcomes"),
                ("perfect samples beat DQN", "True dynamics", "DQN"),
                ("GRL beats DQN given the same computing time", "GRL", EQUAL_TIME),
            )
            for cost in ("episodes", "steps")
        ],
    )


studies = [controls("cartpole", "episode_return", 10), controls("mountain-car", "steps", 5)]
