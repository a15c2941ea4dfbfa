"""Equation 17: the mean squared error after n updates towards an unbiased target."""

import numpy as np

from tdax import Arm, Claim, Curves, FiniteMDP, Mean, Study

# One step that pays 0 or 2, so the first error and the target's variance are both 1.
coin = FiniteMDP(np.eye(2)[[[1, 1], [1, 1]]], [[0, 2], [0, 0]], terminal=[1], name="coin")
STEPS = [0.05, 0.2, 0.5]


def equation_17(alpha: float, first: int, last: int) -> float:
    left = (1 - alpha) ** (2 * np.arange(first, last + 1))
    return float(np.mean(left + alpha / (2 - alpha) * (1 - left)))


study = Study(
    coin,
    ["td"],
    name="atdmc-eq17",
    title="Small steps converge slowly, and large ones to a larger error",
    seeds=100,
    episodes=200,
    settings={"alpha": STEPS},
    figure=Curves("rmse", log=True),
    claims=[
        Claim(
            f"Equation 17 gives the squared error over updates {first}-{last} "
            f"at alpha = {alpha} (within 10%)",
            Arm("td", {"alpha": alpha}), "~", predicted,
            Mean("rmse", first, last, power=2), margin=0.1 * predicted, paper=f"{predicted:.4f}",
        )
        for alpha in STEPS
        for first, last in ((1, 20), (51, 200))
        for predicted in [equation_17(alpha, first, last)]
    ],
)  # fmt: skip
