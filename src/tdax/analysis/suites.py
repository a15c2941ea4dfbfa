"""A suite's runs, problem by problem, and their scores on one scale."""

import json
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from tdax.core.errors import InputError, unknown

if TYPE_CHECKING:
    from tdax.analysis.scores import Score

type Anchors = Mapping[str, tuple[float, float]]


def is_suite(runs: xr.Dataset) -> bool:
    return "env" in runs.dims


def by_problem(runs: xr.Dataset) -> dict[str, xr.Dataset]:
    """The runs of each problem, as a study of it alone would hold them."""
    if "problems" not in runs.attrs:
        return {runs.attrs.get("env", ""): runs}
    facts, found = json.loads(runs.attrs["problems"]), {}
    for label in np.atleast_1d(runs.env).tolist():
        own = runs.sel(env=label, drop=True) if is_suite(runs) else runs.drop_vars("env")
        if "steps" in own and runs.attrs["step_budget"]:  # Drops other problems' padding.
            ran = own.steps.notnull().values.reshape(-1, own.sizes["episode"]).any(0)
            own = own.isel(episode=slice(max(1, ran.sum())))
        attrs = {name: value for name, value in runs.attrs.items() if name != "problems"}
        found[label] = own.drop_attrs().assign_attrs(attrs | facts[label], env=label)
    return found


def for_each_problem(runs: xr.Dataset, work: Callable[[xr.Dataset], xr.DataArray]) -> xr.DataArray:
    """`work` on each problem's runs, laid out as `runs` is."""
    parts = {label: work(own) for label, own in by_problem(runs).items()}
    if not is_suite(runs):
        return parts.popitem()[1]
    joined = xr.concat([part.reset_coords(drop=True) for part in parts.values()], "env")
    return joined.assign_coords(env=list(parts)).transpose(*runs.diverged.dims)


def check_anchors(runs: xr.Dataset, score: Score, anchors: Anchors) -> None:
    problems = by_problem(runs)
    for label in (
        anchors.keys() - json.loads(runs.attrs.get("problems", "{}")).keys() - problems.keys()
    ):
        raise unknown("problem in anchors", label, problems)
    for label, own in problems.items() if anchors else ():
        ends = np.asarray(anchors.get(label, ()))
        if ends.shape != (2,) or ends.dtype.kind not in "if" or not np.isfinite(ends).all():
            raise InputError(f"anchors needs two numbers for {label}: the scores of 0 and of 1")
        if ends[0] == ends[1] or (ends[0] < ends[1]) != score.higher_is_better(own):
            raise InputError(f"the anchors of {label} must be a worse score and then a better one")


def normalised(runs: xr.Dataset, score: Score, anchors: Anchors) -> xr.DataArray:
    """Each run's score, from 0 at its problem's first anchor to 1 at the second.

    Without anchors, those are the worst and the best of the runs that did not fail. A run that
    failed gets 0, or the least of the others if that is lower.
    """
    check_anchors(runs, score, anchors)

    def normalise(own: xr.Dataset) -> xr.DataArray:
        values, failed, _ = score.measure(own)
        sound, higher = values.where(~failed), score.higher_is_better(own)
        seen = float(sound.min()), float(sound.max())
        zero, one = anchors.get(own.attrs["env"]) or seen[:: 1 if higher else -1]
        scaled = (sound - zero) / (one - zero) if one != zero else 1 + 0 * sound
        return scaled.where(~failed, np.fmin(float(scaled.min()), 0))

    return for_each_problem(runs, normalise)


def ranks(runs: xr.Dataset, score: Score) -> xr.DataArray:
    """The share of its problem's runs that each run beats, with ties as halves."""
    from scipy import stats

    def rank(own: xr.Dataset) -> xr.DataArray:
        values = score(own) * (1 if score.higher_is_better(own) else -1)
        places = stats.rankdata(values.values.ravel(), nan_policy="omit").reshape(values.shape)
        return values.copy(data=(places - 0.5) / values.size)

    return for_each_problem(runs, rank)
