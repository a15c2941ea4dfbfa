"""Which way each variable is better, and what a run that failed counts as."""

import json

import numpy as np
import xarray as xr

from tdax.analysis.statistics import ANYWHERE, Span
from tdax.core.names import ERRORS, GREEDY_RETURN, MEAN, UNFINISHED, quantity_of

_GAINS = {"episode_return", GREEDY_RETURN, "reward_rate"}
_COSTS = {
    *ERRORS, "seconds", "q_loss", "rru_loss", "discriminator_loss", "generator_loss", "kl",
    "marginal_distance", "dynamics_error", "reward_error", "terminal_error",
}  # fmt: skip


def higher_is_better(runs: xr.Dataset, variable: str) -> bool | None:
    """None where tdax cannot know, as for a user's own variable."""
    if variable == "steps":
        return {1: True, 0: False}.get(int(runs.attrs["survival"]))
    if better := json.loads(runs.attrs.get("metrics", "{}")).get(variable):
        return better == "higher"
    quantity = quantity_of(variable)
    return True if quantity in _GAINS else False if quantity in _COSTS else None


def step_means(runs: xr.Dataset, variable: str) -> str | None:
    """The variable that holds each episode's mean of `variable` over its steps, if there is one."""
    return next(
        (
            name
            for name in (MEAN + variable, variable)
            if name != "steps" and UNFINISHED + name in runs
        ),
        None,
    )


def needs_episodes(runs: xr.Dataset, variable: str) -> bool:
    """Whether a run shows nothing of `variable` until it finishes an episode."""
    return "step" not in runs[variable].dims and not step_means(runs, variable)


def no_episode(runs: xr.Dataset) -> xr.DataArray:
    """The runs that finished no episode, though they have stopped."""
    return runs.steps.isel(episode=0, drop=True).isnull() & runs.get("finished", True)


def failed(runs: xr.Dataset) -> xr.DataArray:
    return runs.diverged | no_episode(runs)


def possible(runs: xr.Dataset, variable: str) -> Span:
    if variable == "steps":
        return 0, runs.attrs["max_steps"]
    own = variable in json.loads(runs.attrs.get("metrics", "{}"))
    return (0, np.inf) if quantity_of(variable) in _COSTS and not own else ANYWHERE


def extremes(runs: xr.Dataset, variable: str) -> Span:
    """The least and the greatest outcome in the study. Failed runs take the worse of the two."""
    if variable == "steps":
        return possible(runs, variable)
    seen, bound = [runs[variable].values], runs.attrs["value_bound"]
    if means := step_means(runs, variable):
        tails = runs[UNFINISHED + means].values
        seen += [runs[means].values, tails[~runs.diverged.values]]
    if variable == "episode_return" and "unfinished_return" in runs:
        unfinished = runs.unfinished_return.values[no_episode(runs).values]
        seen.append(unfinished[np.isfinite(unfinished)])
    if quantity_of(variable) in ERRORS and runs.diverged.any():
        seen.append(np.array([0, bound]))
    low, high = (
        float(extreme.reduce([extreme.reduce(each, None, initial=np.nan) for each in seen]))
        for extreme in (np.fmin, np.fmax)
    )
    # Runs that all diverged early show nothing of how bad an outcome can be.
    if np.isnan(low) or runs.diverged.all():
        return float(np.fmin(low, max(-bound, possible(runs, variable)[0]))), float(
            np.fmax(high, bound)
        )
    return low, high
