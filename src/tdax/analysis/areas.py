"""The mean of a variable over steps, each counted once: the area under its curve."""

import numpy as np
import xarray as xr

from tdax.core.names import BY_STEP, UNFINISHED


def mean_over_steps(runs: xr.Dataset, means: str, start: float, end: float) -> xr.DataArray:
    """The mean over the steps from `start` to `end`, from each episode's mean in `means`.

    It is exact between the start of the run, its end, the ends of episodes and records by step.
    An edge elsewhere takes its share of the episode that it cuts.
    """
    lengths = _with_unfinished(runs, "steps")
    ends, heights = np.cumsum(lengths, -1), _with_unfinished(runs, means)
    taken = ends[..., -1]

    def area_until(edge: float) -> np.ndarray:
        within = np.clip(edge - (ends - lengths), 0, lengths)
        area = np.sum(np.where(within > 0, heights, 0) * within, -1)
        if means + BY_STEP in runs and edge in runs.step and edge > 0:
            stretches = runs[means + BY_STEP].sel(step=slice(1, edge)).values
            exact = stretches.sum(-1, np.float64) * int(runs.step[1])
            return np.where(edge < taken, exact, area)
        return area

    with np.errstate(invalid="ignore", divide="ignore"):
        mean = (area_until(end) - area_until(start)) / (np.clip(taken, start, end) - start)
    return runs.diverged.copy(data=mean)


def _with_unfinished(runs: xr.Dataset, variable: str) -> np.ndarray:
    """`[..., episodes + 1]` in float64. An episode that was not run has no steps."""
    parts = runs[variable].values, runs[UNFINISHED + variable].values[..., None]
    whole = np.concatenate(parts, -1, dtype=np.float64)
    return np.nan_to_num(whole, copy=False) if variable == "steps" else whole
