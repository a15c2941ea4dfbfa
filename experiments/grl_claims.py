"""The claims that GRL's paper makes of both tasks."""

import msgspec

from tdax import Arm, Claim, Convergence
from tdax.analysis.defaults import PAPER_SCORES

STARTS = [1, 3, 5, 7]


def to_converge(env: str, cost: str) -> Convergence:
    score = PAPER_SCORES[env][1]
    assert isinstance(score, Convergence)
    return msgspec.structs.replace(score, cost=cost)


def beats_dqn(env: str, episodes: str, seconds: str) -> list[Claim]:
    time = to_converge(env, "seconds")
    return [
        Claim("GRL converges in fewer episodes than DQN", "GRL", "<", "DQN", paper=episodes),
        Claim(
            "GRL converges in fewer steps than DQN", "GRL", "<", "DQN", to_converge(env, "steps")
        ),
        Claim("GRL converges in fewer seconds than DQN", "GRL", "<", "DQN", time, paper=seconds),
        Claim("GRL takes 15% less time than DQN", "GRL", "<", "DQN", time, 0.85, paper="15%"),
    ]


def earlier_is_better(env: str, episodes: str, seconds: str, **at: float) -> list[Claim]:
    first, last = (Arm("GRL", {"start_episode": start, **at}) for start in (STARTS[0], STARTS[-1]))
    where = "".join(f" at {name} = {value}" for name, value in at.items())
    return [
        Claim(
            f"Generating from episode 1 takes fewer {cost} than from episode 7{where}",
            first, "<", last, to_converge(env, cost), paper=paper,
        )
        for cost, paper in (("episodes", episodes), ("seconds", seconds))
    ]  # fmt: skip
