"""Scores: one number for each run. They are data, so a result file carries its own.

Every score has a direction, and gives a run that failed the worst value in the study.
"""

from typing import Literal, NamedTuple

import msgspec
import numpy as np
import xarray as xr

from tdax.analysis import outcomes, suites
from tdax.analysis.areas import mean_over_steps
from tdax.analysis.curves import STEP_BINS, curve, name_of
from tdax.analysis.statistics import Limits, Span
from tdax.core.errors import InputError, check_count
from tdax.core.names import BY_STEP, UNFINISHED


class Spec(msgspec.Struct, frozen=True, tag=True):
    """A description that is stored with the runs, so that they can be analysed without code."""

    def variables(self) -> set[str]:
        """The variables that it reads."""
        return set()


class Scores(NamedTuple):
    """A score's value for each run, which of them failed, and its limits."""

    values: xr.DataArray
    failed: xr.DataArray
    limits: Limits


class _Score(Spec, frozen=True):
    def higher_is_better(self, runs: xr.Dataset) -> bool:
        return False

    def check(self, length: int) -> None:
        """Refuses a score that runs of `length` episodes, or spans of steps, cannot give."""

    def measure(self, runs: xr.Dataset) -> Scores:
        raise NotImplementedError

    def __call__(self, runs: xr.Dataset) -> xr.DataArray:
        return suites.for_each_problem(runs, lambda own: self.measure(own).values)


class Mean(_Score, frozen=True):
    """The mean of `variable ** power` from episode `first` to `last`, both included.

    Under a step budget, and for a variable along `step`, `first` and `last` are percentages of the
    steps. An error is then averaged over every step from 0, which gives the area under its curve.

    `better` is `"higher"` or `"lower"`. It is needed where tdax cannot know: for a variable of your
    own, for a power of the return, and for `steps` unless the problem has `survival`.
    """

    variable: str
    first: int = 1
    last: int | None = None
    power: int = 1
    better: Literal["higher", "lower"] | None = None

    def __post_init__(self) -> None:
        check_count("power", self.power)
        if self.better not in ("higher", "lower", None):
            raise InputError(f"better must be 'higher' or 'lower', not {self.better!r}")

    def variables(self) -> set[str]:
        return {self.variable}

    def label(self, runs: xr.Dataset) -> str:
        name = name_of(self.variable) + (f"^{self.power}" if self.power != 1 else "")
        if runs.attrs["step_budget"] or "step" in runs[self.variable].dims:
            return f"mean {name}, {self.first - 1}-{self.last or 100}% of the steps"
        last = min(self.last or runs.sizes["episode"], runs.sizes["episode"])
        return f"mean {name}, episodes {self.first}-{last}"

    def higher_is_better(self, runs: xr.Dataset) -> bool:
        if self.better:
            return self.better == "higher"
        known = outcomes.higher_is_better(runs, self.variable)
        if known is None or (self.power != 1 and self.variable == "episode_return"):
            raise InputError(
                f"a score on {self.variable} needs a direction here; "
                "give its Mean better='higher' or better='lower'"
            )
        return known

    def _span(self, runs: xr.Dataset, variable: str) -> xr.DataArray:
        values = curve(runs, variable)
        if "step" in runs[variable].dims:
            start, end = self._edges(steps := runs.attrs["step_budget"] or int(runs.step[-1]))
            self.check_records(steps, int(runs.step[1]) if runs.sizes["step"] > 1 else steps + 1)
            return values.where(((values.step > start) | (start == 0)) & (values.step <= end))
        if (
            values.dims[-1] == "step"
        ):  # The steps before the first episode's end are that episode's.
            known = values.notnull()
            values = values.where(
                known.cumsum("step") > 0, values.isel(step=known.argmax("step"), drop=True)
            )
        self.check(values.shape[-1])
        return values[..., self.first - 1 : self.last]

    def _edges(self, steps: int) -> tuple[float, float]:
        self.check(STEP_BINS)
        return (self.first - 1) * steps / 100, min(self.last or 100, 100) * steps / 100

    def check_records(self, steps: int, every: int) -> None:
        """Refuses a span that holds none of the records by step."""
        start, end = self._edges(steps)
        if start and end // every == start // every:
            raise InputError(
                f"no record lies from {self.first - 1}% to {self.last or 100}% of the steps; "
                "widen the score, or make every smaller"
            )

    def check_whole_runs(self, steps: int, every: int) -> None:
        """Refuses what a run's one row and its records by step cannot give."""
        if self.variable in ("episode_return", "steps"):
            raise InputError(
                f"whole_runs keeps no episodes to take a mean {self.variable} over; leave it out, "
                "or give every and the score Mean('episode_return_by_step')"
            )
        if any(edge % every and edge != steps for edge in self._edges(steps)):
            raise InputError(
                "with whole_runs, a part of an area must start and end on records by step; "
                "give every, or score the whole"
            )

    def check(self, length: int) -> None:
        if not 1 <= self.first <= (end := min(self.last or length, length)):
            raise InputError(f"a score starts at episode {self.first}; use 1 to {end}")

    def _failed(self, runs: xr.Dataset, scores: xr.DataArray) -> xr.DataArray:
        """A run without a score has failed, unless its agent does not record the variable."""
        missing = scores.isnull()
        if not outcomes.needs_episodes(runs, self.variable):
            return runs.diverged | (missing & ~(missing | runs.diverged).all("seed"))
        failed = outcomes.failed(runs)
        if not (missing & ~failed).any():
            return failed
        steps = self._span(runs, "steps")
        return (
            failed
            | steps.isnull().all(steps.dims[-1:])
            | (missing & ~(missing | failed).all("seed"))
        )

    def _powers(self, span: Span) -> Span:
        with np.errstate(over="ignore"):
            powers = np.array([*span, np.clip(0, *span)], float) ** self.power
        return powers.min(), powers.max()

    def _means(self, runs: xr.Dataset) -> xr.DataArray:
        budget, means = runs.attrs["step_budget"], outcomes.step_means(runs, self.variable)
        if runs.attrs.get("whole_runs") and "step" not in runs[self.variable].dims:
            by_step = "step" in runs.dims and means and self.power == 1
            self.check_whole_runs(budget, int(runs.step[1]) if by_step else budget)
        if budget and means:
            if self.power != 1:
                runs = runs.drop_vars(means + BY_STEP, errors="ignore")
                runs = runs.assign(
                    {n: runs[n].astype(float) ** self.power for n in (means, UNFINISHED + means)}
                )
            return mean_over_steps(runs, means, *self._edges(budget))
        values = self._span(runs, self.variable)
        if self.power != 1:
            values = values.astype(np.float64) ** self.power
        if means == self.variable:  # A mean over each episode's steps, such as the reward rate.
            lengths = runs.steps.isel(episode=slice(self.first - 1, self.last)).fillna(0)
            return values.astype(np.float64).weighted(lengths).mean("episode")
        return values.mean(values.dims[-1:], dtype=np.float64)

    def measure(self, runs: xr.Dataset) -> Scores:
        scores = self._means(runs)
        failed, ends = self._failed(runs, scores), outcomes.extremes(runs, self.variable)
        low, high = self._powers(ends)
        if failed.any():
            scores = scores.where(~failed, low if self.higher_is_better(runs) else high)
        possible = self._powers(outcomes.possible(runs, self.variable))
        return Scores(scores, failed, Limits(possible, (low, high) if low < high else possible))


class Fluctuation(Mean, frozen=True):
    """The mean absolute change of `variable` from one episode to the next. Lower is better."""

    def label(self, runs: xr.Dataset) -> str:
        return super().label(runs).replace("mean", "fluctuation of")

    def higher_is_better(self, runs: xr.Dataset) -> bool:
        return self.better == "higher"

    def measure(self, runs: xr.Dataset) -> Scores:
        values = self._span(runs, self.variable).astype(np.float64) ** self.power
        axis = str(values.dims[-1])
        scores = abs(values.diff(axis)).mean(axis)
        failed = self._failed(runs, scores)
        low, high = self._powers(outcomes.extremes(runs, self.variable))
        widest = (high - low) or np.inf
        largest = (
            scores.max()
            if scores.where(~failed).notnull().any()
            else (high - low) or runs.attrs["value_bound"]
        )
        scores = scores.where(~failed, 0 if self.higher_is_better(runs) else largest)
        return Scores(scores, failed, Limits((0, np.inf), (0, widest)))


class Convergence(_Score, frozen=True):
    """The `cost` until the mean steps of the last `window` episodes lie from `low` to `high`.

    A run that never gets there, or ever diverges, is censored at one limit for the whole study:
    all the episodes, or the most steps or seconds that any run spent without converging.
    """

    window: int
    low: float = 0
    high: float = 1e18
    cost: Literal["episodes", "steps", "seconds"] = "episodes"

    def variables(self) -> set[str]:
        return {"seconds"} if self.cost == "seconds" else set()

    def label(self, runs: xr.Dataset) -> str:
        return f"{self.cost} to converge"

    def check(self, length: int) -> None:
        check_count("window", self.window)
        if not 0 <= self.low <= self.high:
            raise InputError(
                "Convergence bounds the steps of an episode, not its return, so it needs "
                f"0 <= low <= high, not {self.low:g} and {self.high:g}"
            )

    def reached(self, steps: xr.DataArray) -> xr.DataArray:
        """Whether the criterion has been met by each episode."""
        total = steps.astype(np.float64).cumsum("episode", skipna=False)
        mean = (total - total.shift(episode=self.window, fill_value=0)) / self.window
        met = (mean >= self.low) & (mean <= self.high) & (steps.episode >= self.window)
        return met.cumsum("episode") > 0

    def converged(self, runs: xr.Dataset) -> xr.DataArray:
        return self.reached(runs.steps).any("episode") & ~runs.diverged

    def measure(self, runs: xr.Dataset) -> Scores:
        self.check(runs.sizes["episode"])
        costs = xr.ones_like(runs.steps) if self.cost == "episodes" else runs[self.cost]
        reached = self.reached(runs.steps)
        paid = ~reached.shift(episode=1, fill_value=False)
        spent = costs.where(paid).sum("episode", dtype=np.float64)
        failed = runs.diverged | ~reached.any("episode")
        # A run that fails may last as long as any other.
        longest = float(costs.sum("episode", dtype=np.float64).max())
        least = {"episodes": self.window, "steps": self.window * max(self.low, 1), "seconds": 0}
        budget = runs.attrs["step_budget"] * (self.cost == "steps")
        limit = max(float(spent.max()), budget, least[self.cost])
        span = least[self.cost], max(limit, longest)
        return Scores(spent.where(~failed, limit), failed, Limits(span, span, likely=True))


class Divergence(_Score, frozen=True):
    """1 for a run that diverged and 0 for the others, so its mean is their share."""

    def label(self, runs: xr.Dataset) -> str:
        return "share of runs that diverged"

    def measure(self, runs: xr.Dataset) -> Scores:
        # Here a 1 is the very thing measured, not a stand-in for a score that is missing.
        none = xr.zeros_like(runs.diverged)
        return Scores(runs.diverged.astype(float), none, Limits((0, 1), (0, 1), likely=True))


class Memory(_Score, frozen=True):
    """The kilobytes that the agent keeps between steps."""

    def label(self, runs: xr.Dataset) -> str:
        return "kilobytes of state"

    def measure(self, runs: xr.Dataset) -> Scores:
        sizes = xr.zeros_like(runs.diverged, float) + runs.state_bytes / 1000
        failed, span = outcomes.failed(runs), (0, float(sizes.max()))
        limits = Limits(span, span, exact=not failed.any())
        return Scores(sizes.where(~failed, span[1]), failed, limits)


Score = Mean | Fluctuation | Convergence | Divergence | Memory
