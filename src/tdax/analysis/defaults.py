"""The length, score and figure of a study that does not choose its own."""

from tdax.analysis.figures import Curves, Figure, HeatMap, Sensitivity
from tdax.analysis.scores import Convergence, Mean, Score

# The papers' episodes and scores. Means of 100 whole numbers over 195 are at least 195.01.
PAPER_SCORES: dict[str, tuple[int, Score]] = {
    "mountain-car-atdmc": (50, Mean("steps", last=50)),
    "cartpole-atdmc": (1000, Convergence(100, low=195.005)),
    "cartpole-grl": (300, Convergence(10, low=475)),
    "mountain-car-grl": (150, Convergence(10, high=185)),
}


def episodes(env: str) -> int:
    return PAPER_SCORES[env][0] if env in PAPER_SCORES else 100


def score(env: str, predicts: bool, by_steps: bool) -> Score:
    if env in PAPER_SCORES and not (by_steps or predicts):
        return PAPER_SCORES[env][1]
    return Mean("rmse" if predicts else "episode_return")


def figure(env: str, predicts: bool, grid: list[str]) -> Figure:
    if grid:
        return Sensitivity(grid[0], log=predicts) if len(grid) == 1 else HeatMap(*grid[:2])
    if predicts:
        return Curves("rmse", log=True)
    return Curves("steps" if env.startswith("mountain-car") else "episode_return")
