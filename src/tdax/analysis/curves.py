"""Learning curves from stored runs, with diverged runs at the worst outcome."""

import numpy as np
import xarray as xr

STEP_BINS = 100
NAMES = {
    "rmse": "RMSE",
    "rmspbe": "RMSPBE",
    "episode_return": "return",
    "td_target": "TD target",
    "steps": "steps",
}


def name_of(variable: str) -> str:
    return NAMES.get(variable, variable.replace("_", " "))


def grid_of(runs: xr.Dataset) -> list[str]:
    """The settings that were swept."""
    return [str(dim) for dim in runs.fingerprint.dims[1:]]


def worst(runs: xr.Dataset, variable: str) -> float:
    """What a diverged run scores from then on. NaN where nothing is worst, as for the RMSE."""
    if variable == "steps":
        return 0 if runs.attrs["survival"] else runs.attrs["max_steps"]
    if variable == "episode_return":
        return float(np.fmin.reduce(runs[variable].values, None))
    return np.nan


def curve(runs: xr.Dataset, variable: str, against: str | None = None) -> xr.DataArray:
    """`variable` by `"episode"` or by `"step"`. The default is steps if they were the budget."""
    values = runs[variable]
    if (against or ("step" if runs.attrs["step_budget"] else "episode")) == "step":
        return _by_steps(runs, variable)
    if not runs.diverged.any():
        return values
    return values.where(runs.steps.notnull() | ~runs.diverged, worst(runs, variable))


def _by_steps(runs: xr.Dataset, variable: str) -> xr.DataArray:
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
    means[over & diverged[:, None]] = worst(runs, variable)
    return xr.DataArray(
        means.reshape(*shape, STEP_BINS),
        dims=(*runs.diverged.dims, "step"),
        coords={**runs.diverged.coords, "step": edges},
    )
