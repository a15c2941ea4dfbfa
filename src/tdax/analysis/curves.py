"""Learning curves from stored runs, with failed runs at the worst outcome."""

import numpy as np
import xarray as xr

from tdax.analysis import outcomes
from tdax.core.names import BY_STEP, quantity_of

STEP_BINS = 100
NAMES = {
    "rmse": "RMSE",
    "rmspbe": "RMSPBE",
    "episode_return": "return",
    "td_target": "TD target",
    "steps": "steps",
}


def name_of(variable: str) -> str:
    return NAMES.get(quantity := quantity_of(variable), quantity.replace("_", " "))


def grid_of(runs: xr.Dataset) -> list[str]:
    """The settings that were swept."""
    return [str(dim) for dim in runs.fingerprint.dims[1:] if dim != "env"]


def curve(runs: xr.Dataset, variable: str, against: str | None = None) -> xr.DataArray:
    """`variable` by `"episode"` or by `"step"`. The default is steps if they were the budget.

    A run is at the worst outcome once it has diverged, and throughout if it finished no episode.
    """
    if "step" in runs[variable].dims:
        return _recorded(runs, variable)
    by_steps = (against or ("step" if runs.attrs["step_budget"] else "episode")) == "step"
    empty, higher = outcomes.no_episode(runs), outcomes.higher_is_better(runs, variable)
    if higher is None or not (runs.diverged | empty).any():
        return _by_steps(runs, variable, np.nan) if by_steps else runs[variable]
    worst = outcomes.extremes(runs, variable)[not higher]
    if by_steps:
        return _by_steps(runs, variable, worst).where(~empty, worst)
    return runs[variable].where(runs.steps.notnull() | ~(runs.diverged | empty), worst)


def drawn_variable(runs: xr.Dataset, variable: str, against: str | None) -> str:
    """The records by step of `variable`, if there are any and the curve is against steps."""
    # Returns are recorded when an episode ends, so most stretches may have none.
    recorded = variable + BY_STEP in runs and variable != "episode_return"
    return variable + BY_STEP if recorded and against != "episode" else variable


def _recorded(runs: xr.Dataset, variable: str) -> xr.DataArray:
    if (higher := outcomes.higher_is_better(runs, variable)) is None:
        return runs[variable]
    after_divergence = runs.diverged & runs[f"episodes{BY_STEP}"].isnull()
    return runs[variable].where(~after_divergence, outcomes.extremes(runs, variable)[not higher])


def _by_steps(runs: xr.Dataset, variable: str, worst: float) -> xr.DataArray:
    """In each of 100 spans of steps: the mean of the episodes that end there, or else the last."""
    shape, diverged = runs.diverged.shape, runs.diverged.values.ravel()
    values = runs[variable].values.reshape(len(diverged), -1)
    ends = np.nancumsum(runs.steps.values.reshape(values.shape), 1, np.float64)
    budget = runs.attrs["step_budget"]
    horizon = budget or max(ends.max(), 1)
    edges = np.linspace(0, horizon, STEP_BINS + 1)[1:]
    run, episode = np.nonzero(~np.isnan(values))
    place = run * STEP_BINS + np.searchsorted(edges, ends[run, episode])
    totals, counts = (
        np.bincount(place, weights, len(values) * STEP_BINS).reshape(-1, STEP_BINS)
        for weights in (values[run, episode], None)
    )
    latest = np.maximum.accumulate(np.where(counts > 0, np.arange(STEP_BINS), 0), 1)
    with np.errstate(invalid="ignore"):
        means = np.take_along_axis(totals / counts, latest, 1)
    over = np.arange(STEP_BINS) > np.searchsorted(edges, ends[:, -1:])
    out_of_episodes = runs.steps.notnull().all("episode").values.ravel() & (ends[:, -1] < horizon)
    if not budget or runs.attrs["episode_limit"]:
        means[over & out_of_episodes[:, None]] = np.nan
    if "finished" in runs:
        means[over & ~runs.finished.values.reshape(-1, 1)] = np.nan
    means[over & diverged[:, None]] = worst
    return xr.DataArray(
        means.reshape(*shape, STEP_BINS),
        dims=(*runs.diverged.dims, "step"),
        coords={**runs.diverged.coords, "step": edges},
    )
