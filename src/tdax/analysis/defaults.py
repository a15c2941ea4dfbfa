"""The length, score and figure of a study that does not choose its own."""

from tdax.analysis.figures import Curves, Figure, HeatMap, Sensitivity
from tdax.analysis.scores import Convergence, Mean, Score
from tdax.core.names import GREEDY_RETURN

# The papers' episodes and scores. Means of 100 whole numbers over 195 are at least 195.01.
PAPER_SCORES: dict[str, tuple[int, Score]] = {
    "mountain-car-atdmc": (50, Mean("steps", last=50)),
    "cartpole-atdmc": (1000, Convergence(100, low=195.005)),
    "cartpole-grl": (300, Convergence(10, low=475)),
    "mountain-car-grl": (150, Convergence(10, high=185)),
}
# The published length of other problems' runs, and the error that they are scored by.
_EPISODES = {"walk-19": 10, "walk-1000": 5000, "cliff-walking": 500, "windy-gridworld": 170}
_TDRC_WALKS = ("walk-tabular", "walk-inverted", "walk-dependent")
STEPS = dict.fromkeys(_TDRC_WALKS, 3000) | {
    "collision": 20_000,
    "four-rooms": 50_000,
    "access-control": 1_000_000,
}


def episodes(env: str) -> int:
    return PAPER_SCORES[env][0] if env in PAPER_SCORES else _EPISODES.get(env, 100)


def score(env: str, variables: set[str], by_steps: bool) -> Score:
    if "rmse" in variables:
        return Mean("rmspbe" if set(env.split(", ")) <= set(_TDRC_WALKS) else "rmse")
    if env in PAPER_SCORES and not by_steps:
        return PAPER_SCORES[env][1]
    return Mean("reward_rate" if "reward_rate" in variables else "episode_return")


def figure(env: str, variables: set[str], grid: list[str], metrics: list[str]) -> Figure:
    predicts = "rmse" in variables
    if grid:
        return Sensitivity(grid[0], log=predicts) if len(grid) == 1 else HeatMap(*grid[:2])
    if predicts:
        (error,) = score(env, variables, True).variables()
        return Curves((error, *metrics), "step") if metrics else Curves(error, log=True)
    shown = "steps" if env.startswith("mountain-car") and "," not in env else "episode_return"
    shown = "reward_rate" if "reward_rate" in variables else shown
    if by_step := [GREEDY_RETURN] * (GREEDY_RETURN in variables) + metrics:
        return Curves((shown, *by_step), against="step")
    return Curves(shown)
