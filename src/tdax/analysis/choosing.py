"""Each agent's best values in a grid."""

import itertools
from numbers import Real
from typing import Any

import msgspec
import numpy as np
import xarray as xr

from tdax.analysis import suites
from tdax.analysis.curves import grid_of
from tdax.analysis.questions import Analysis
from tdax.analysis.scores import Score
from tdax.analysis.style import show
from tdax.core.names import ENV_SETTING
from tdax.core.settings import FRACTIONS, tie_of


class Choice(msgspec.Struct):
    """An agent's best `values` under the conditions in `where`, and those at the grid's edge."""

    agent: str
    where: dict[str, Any]
    values: dict[str, Any]
    at_edge: list[str]

    def warning(self) -> str:
        edges = " and ".join(f"{name} = {show(self.values[name])}" for name in self.at_edge)
        place = "".join(f" on {value}" for value in self.where.values())
        return f"{self.agent} is best{place} at {edges}, the edge of its grid; widen it"


def choose(
    runs: xr.Dataset,
    score: Score | None = None,
    seeds: slice = slice(None),
    each_problem: bool = False,
) -> list[Choice]:
    """By the mean score on those places among the seeds. Across a suite, by the mean rank.

    Ranks keep one problem's scale, or one setting that all but diverges, from deciding alone.
    A suite's own anchors take their place.
    """
    score = score or Analysis.of(runs).score
    if not suites.is_suite(runs) or each_problem:
        sign = {True: 1, False: -1}
        gains = suites.for_each_problem(
            runs, lambda own: score(own) * sign[score.higher_is_better(own)]
        )
    elif anchors := Analysis.of(runs).anchors_for(score):
        gains = suites.normalised(runs, score, anchors).mean("env")
    else:
        gains = suites.ranks(runs, score).mean("env")
    gains = gains.isel(seed=seeds).mean("seed").fillna(-np.inf)
    # An environment and its parameters are conditions, which nobody gets to choose.
    settings = [name for name in grid_of(runs) if not name.startswith(ENV_SETTING)]
    given = {str(dim): runs[dim].values.tolist() for dim in gains.dims if dim not in settings}
    choices = []
    for labels in itertools.product(*given.values()):
        where = dict(zip(given, labels, strict=True))
        own, jobs = gains.sel(where), runs.fingerprint.sel(where)
        cell = np.unravel_index(own.values.argmax(), own.shape)
        values = {
            name: runs[name].values.tolist()[place]
            for name, place in zip(settings, cell, strict=True)
            if (jobs != jobs.isel({name: 0})).any()
        }
        edges = [
            name for name in values if _at_edge(name, values[name], runs[name].values.tolist())
        ]
        choices.append(Choice(where.pop("agent"), where, values, edges))
    return choices


def _at_edge(name: str, chosen: Any, grid: list[Any]) -> bool:
    """Whether a better value might lie just past it. None does past 0, or a fraction's 1."""
    numbers = [tie[0] if (tie := tie_of(value)) else value for value in (chosen, *grid)]
    if not all(isinstance(each, Real) and not isinstance(each, bool) for each in numbers):
        return False
    limits = (0, 1) if name in FRACTIONS else (0,)
    return numbers[0] in (min(numbers), max(numbers)) and numbers[0] not in limits
