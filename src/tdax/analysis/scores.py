"""Scores: one number for each run. They are data, so a result file carries its own."""

from typing import Literal

import msgspec
import numpy as np
import xarray as xr

from tdax.analysis.curves import curve, name_of


class Spec(msgspec.Struct, frozen=True, tag=True):
    """A description that is stored with the runs, so that they can be analysed without code."""

    def variables(self) -> set[str]:
        """The variables that it reads."""
        return set()


class Mean(Spec, frozen=True):
    """The mean of `variable ** power` from episode `first` to `last`, both included.

    Under a step budget, `first` and `last` are percentages of the budget.
    """

    variable: str
    first: int = 1
    last: int | None = None
    power: int = 1

    def variables(self) -> set[str]:
        return {self.variable}

    def label(self, runs: xr.Dataset) -> str:
        name = name_of(self.variable) + (f"^{self.power}" if self.power != 1 else "")
        if runs.attrs["step_budget"]:
            return f"mean {name}, {self.first - 1}-{self.last or 100}% of the steps"
        last = min(self.last or runs.sizes["episode"], runs.sizes["episode"])
        return f"mean {name}, episodes {self.first}-{last}"

    def higher_is_better(self, runs: xr.Dataset) -> bool:
        return self.variable == "episode_return" or (self.variable == "steps" and runs.survival)

    def span(self, runs: xr.Dataset) -> xr.DataArray:
        return curve(runs, self.variable)[..., self.first - 1 : self.last]

    def __call__(self, runs: xr.Dataset) -> xr.DataArray:
        values = self.span(runs)
        axis = str(values.dims[-1])
        scores = (values**self.power).mean(axis, dtype=np.float64)
        return scores.where(~(runs.diverged & values.isel({axis: -1}, drop=True).isnull()))


class Fluctuation(Mean, frozen=True):
    """The mean absolute change of `variable` from one episode to the next.

    A diverged run takes the largest that any run has.
    """

    def label(self, runs: xr.Dataset) -> str:
        return super().label(runs).replace("mean", "fluctuation of")

    def higher_is_better(self, runs: xr.Dataset) -> bool:
        return False

    def __call__(self, runs: xr.Dataset) -> xr.DataArray:
        values = self.span(runs)
        axis = str(values.dims[-1])
        scores = abs(values.diff(axis)).mean(axis, dtype=np.float64)
        return scores.where(~runs.diverged, scores.max())


class Convergence(Spec, frozen=True):
    """The `cost` until the mean steps of the last `window` episodes lie from `low` to `high`.

    A run that never gets there, or ever diverges, is censored at the limit: all the episodes,
    or the most steps or seconds that any run of its agent and settings spent.
    """

    window: int
    low: float = 0
    high: float = 1e18
    cost: Literal["episodes", "steps", "seconds"] = "episodes"

    def variables(self) -> set[str]:
        return {"seconds"} if self.cost == "seconds" else set()

    def label(self, runs: xr.Dataset) -> str:
        return f"{self.cost} to converge"

    def higher_is_better(self, runs: xr.Dataset) -> bool:
        return False

    def reached(self, steps: xr.DataArray) -> xr.DataArray:
        """Whether the criterion has been met by each episode."""
        total = steps.astype(np.float64).cumsum("episode", skipna=False)
        mean = (total - total.shift(episode=self.window, fill_value=0)) / self.window
        met = (mean >= self.low) & (mean <= self.high) & (steps.episode >= self.window)
        return met.cumsum("episode") > 0

    def converged(self, runs: xr.Dataset) -> xr.DataArray:
        return self.reached(runs.steps).any("episode") & ~runs.diverged

    def __call__(self, runs: xr.Dataset) -> xr.DataArray:
        costs = xr.ones_like(runs.steps) if self.cost == "episodes" else runs[self.cost]
        paid = ~self.reached(runs.steps).shift(episode=1, fill_value=False)
        spent = costs.where(paid).sum("episode", dtype=np.float64)
        limit = costs.sum("episode", dtype=np.float64).max("seed")
        return spent.where(self.converged(runs), limit.where(limit > 0))


class Divergence(Spec, frozen=True):
    """1 for a run that diverged and 0 for the others, so its mean is their share."""

    def label(self, runs: xr.Dataset) -> str:
        return "share of runs that diverged"

    def higher_is_better(self, runs: xr.Dataset) -> bool:
        return False

    def __call__(self, runs: xr.Dataset) -> xr.DataArray:
        return runs.diverged.astype(float)


class Memory(Divergence, frozen=True):
    """The kilobytes that the agent keeps between steps."""

    def label(self, runs: xr.Dataset) -> str:
        return "kilobytes of state"

    def __call__(self, runs: xr.Dataset) -> xr.DataArray:
        return xr.zeros_like(runs.diverged, float) + runs.state_bytes / 1000


Score = Mean | Fluctuation | Convergence | Divergence | Memory


def ranked(score: Score, runs: xr.Dataset) -> xr.DataArray:
    """Scores for comparing: a diverged run that has none takes the divergence bound."""
    scores = score(runs)
    bound = runs.attrs["value_bound"] * (-1 if score.higher_is_better(runs) else 1)
    return scores.where(scores.notnull() | ~runs.diverged, bound)
