"""The controls that GRL's paper lacks."""

from tdax.experiments import TITLES
from tdax.experiments.grl_claims import to_converge

from tdax import Claim, Scoreboard, Study


def controls(env: str, start_episode: int, updates: int) -> Study:
    """A GRL run costs about as much as a DQN run with `updates` updates for each step."""
    equal_time = f"DQN, {updates} updates a step"
    return Study(
        f"{env}-grl",
        {
            "DQN": "dqn",
            equal_time: f"dqn:updates={updates}",
            "GRL": "grl",
            "GRL, k = 0": "grl:k=0",
            "R-RU's outcomes": "grl:source=rru",
            "True dynamics": "grl:source=dynamics",
        },
        name=f"grl-controls-{env}",
        title=f"Controls for GRL on {TITLES[env + '-grl']}",
        settings={"start_episode": start_episode},
        figure=Scoreboard(),
        claims=[
            Claim(f"Control: {text} ({cost})", a, "<", b, to_converge(f"{env}-grl", cost))
            for text, a, b in (
                ("the KL term speeds GRL up", "GRL", "GRL, k = 0"),
                ("the generator's outcomes beat the R-RU's", "GRL", "R-RU's outcomes"),
                ("perfect samples beat DQN", "True dynamics", "DQN"),
                ("GRL beats DQN given the same computing time", "GRL", equal_time),
            )
            for cost in ("episodes", "steps", "seconds")
        ],
    )


studies = [controls("cartpole", 10, 6), controls("mountain-car", 5, 4)]
