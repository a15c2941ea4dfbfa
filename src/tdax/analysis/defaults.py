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


def episodes(env: str) -> int:
    return PAPER_SCORES[env][0] if env in PAPER_SCORES else 100


def score(env: str, variables: set[str], by_steps: bool) -> Score:
    if "rmse" in variables:
        return Mean("rmse")
    if env in PAPER_SCORES and not by_steps:
        return PAPER_SCORES[env][1]
    return Mean("reward_rate" if "reward_rate" in variables else "episode_return")


def figure(env: str, variables: set[str], grid: list[str], metrics: list[str]) -> Figure:
    predicts = "rmse" in variables
    if grid:
        return Sensitivity(grid[0], log=predicts) if len(grid) == 1 else HeatMap(*grid[:2])
    if predicts:
        return Curves(("rmse", *metrics), "step") if metrics else Curves("rmse", log=True)
    shown = "steps" if env.startswith("mountain-car") and "," not in env else "episode_return"
    shown = "reward_rate" if "reward_rate" in variables else shown
    if by_step := [GREEDY_RETURN] * (GREEDY_RETURN in variables) + metrics:
        return Curves((shown, *by_step), against="step")
    return Curves(shown)
