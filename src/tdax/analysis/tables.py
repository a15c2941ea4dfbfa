"""The tables of a study, from its stored runs alone."""

from collections import defaultdict

import numpy as np
import pandas as pd
import xarray as xr

from tdax.analysis import aggregates, outcomes, suites
from tdax.analysis.choosing import Choice, choose
from tdax.analysis.claims import judge
from tdax.analysis.curves import curve, grid_of
from tdax.analysis.questions import Analysis
from tdax.analysis.scores import Convergence, Mean, Score
from tdax.analysis.statistics import Limits, estimate
from tdax.core.errors import InputError, unknown


def summarise(runs: xr.Dataset, score: Score | None = None) -> pd.DataFrame:
    """A row for each agent and setting: the mean score and its paired gap to the first agent's.

    Both have 95% intervals. A run that failed counts, at the worst score in the study.
    A suite has these rows for each problem.
    """
    score = score or Analysis.of(runs).score
    problems = suites.by_problem(runs).items()
    return _joined(
        runs, {label: _table(*_with_scores(own, score), score) for label, own in problems}
    )


def _joined(runs: xr.Dataset, tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    joined = pd.concat(tables, names=["env", None])
    return joined.reset_index("env", drop=not suites.is_suite(runs)).reset_index(drop=True)


def _with_scores(runs: xr.Dataset, score: Score) -> tuple[xr.Dataset, Limits]:
    """Worked out before any selection, since a failed run's score depends on the whole study."""
    values, _, limits = score.measure(runs)
    if isinstance(score, Convergence):
        runs = runs.assign(_return=Mean("episode_return")(runs))
    return runs.assign(_score=values), limits


def _table(runs: xr.Dataset, limits: Limits, score: Score) -> pd.DataFrame:
    scores = runs["_score"].values
    mean, gap = estimate(scores, limits), estimate(scores - scores[:1], limits.less(1, limits))
    columns = {"mean": mean.mean, **dict(zip(("low", "high"), mean.interval(), strict=True))}
    names = "difference", "difference_low", "difference_high"
    for name, values in zip(names, (gap.mean, *gap.interval()), strict=True):
        columns[name] = values
        values[0] = np.nan
    columns["seeds"] = np.full(mean.n.shape, runs.sizes["seed"])
    columns["diverged"] = runs.diverged.sum("seed").values
    columns["no_episode"] = (outcomes.no_episode(runs) & ~runs.diverged).sum("seed").values
    if "crashed" in runs and runs.crashed.any():
        columns["crashed"] = runs.crashed.sum("seed").values
        columns["diverged"] = columns["diverged"] - columns["crashed"]
    if isinstance(score, Convergence):
        columns["converged"] = score.converged(runs).sum("seed").values
        steps = curve(runs, "steps", "episode").mean("seed", skipna=False, dtype=np.float64)
        reached = score.reached(steps)
        columns["mean_curve"] = ((~reached).sum("episode") + 1).where(reached.any("episode")).values
        columns["mean_return"] = runs["_return"].mean("seed").values
    dims = ["agent", *grid_of(runs)]
    index = pd.MultiIndex.from_product([runs[dim].values for dim in dims], names=dims)
    table = pd.DataFrame({name: values.ravel() for name, values in columns.items()}, index)
    table.insert(0, "score", score.label(runs))
    return table.reset_index()


def best(runs: xr.Dataset, score: Score | None = None, each_problem: bool = False) -> pd.DataFrame:
    """Each agent's best setting, picked on the first half of the seeds and scored on the rest.

    `at_edge` names the settings whose best value is the least or greatest that was tried. A suite
    gets one setting for all its problems, unless `each_problem` is set.
    """
    score, half = score or Analysis.of(runs).score, runs.sizes["seed"] // 2
    if not half:
        raise InputError("picking a setting and scoring it need different seeds; run at least two")
    choices, tables = choose(runs, score, slice(half), each_problem), {}
    for label, own in suites.by_problem(runs).items():
        own, limits = _with_scores(own, score)
        held_out, groups = own.isel(seed=slice(half, None)), defaultdict(list)
        for choice in choices:
            where = dict(choice.where)
            if where.pop("env", label) == label:
                groups[tuple(where.items())].append(choice)
        tables[label] = pd.concat(
            _chosen_rows(held_out.sel(dict(where), drop=True), dict(where), group, limits, score)
            for where, group in groups.items()
        )
    return _joined(runs, tables)


def _chosen_rows(
    runs: xr.Dataset, where: dict[str, object], choices: list[Choice], limits: Limits, score: Score
) -> pd.DataFrame:
    firsts = {name: runs[name].values.tolist()[0] for name in grid_of(runs)}
    cells = [runs.sel({"agent": [c.agent]} | firsts | c.values, drop=True) for c in choices]
    table = _table(xr.concat(cells, "agent"), limits, score)
    chosen = pd.DataFrame([where | c.values for c in choices], columns=[*where, *firsts])
    edges = [", ".join(choice.at_edge) for choice in choices]
    return pd.concat([table.agent, chosen, table.drop(columns="agent")], axis=1).assign(
        at_edge=edges
    )


def verdicts(runs: xr.Dataset) -> pd.DataFrame:
    """A row for each of the study's claims: the columns of `claims.csv` and the uncorrected `p`."""
    analysis = Analysis.of(runs)
    return judge(analysis.claims, runs, analysis.score, analysis.anchors)


def normalise(
    runs: xr.Dataset, score: Score | None = None, anchors: suites.Anchors | None = None
) -> xr.DataArray:
    """A suite's scores on one scale, where higher is better. By default the study's own.

    On each problem, 0 and 1 are its `anchors`, or else the worst and the best run that did not
    fail. A run that failed gets 0, or the least of the others if that is lower.
    """
    if not suites.is_suite(runs):
        raise InputError("these runs are of one problem, so there is nothing to put on one scale")
    analysis = Analysis.of(runs)
    score = score or analysis.score
    return suites.normalised(runs, score, anchors or analysis.anchors_for(score))


def aggregate(
    runs: xr.Dataset, score: Score | None = None, anchors: suites.Anchors | None = None
) -> pd.DataFrame:
    """The rows of `aggregate.csv`: statistics of `normalise`, with 95% intervals.

    They are `iqm`, `mean`, `optimality_gap` and `probability_of_improvement` over the first agent.
    """
    return aggregates.table(normalise(runs, score, anchors))


def profiles(
    runs: xr.Dataset, score: Score | None = None, anchors: suites.Anchors | None = None
) -> pd.DataFrame:
    """Performance profiles: the `share` of runs with a normalised score above each `threshold`."""
    return aggregates.profiles(normalise(runs, score, anchors))


def tidy(runs: xr.Dataset, along: str = "episode") -> pd.DataFrame:
    """A row for each `"episode"`, record by `"step"` or `"weight"` of each run, that it has.

    What is known once for a run, such as `diverged`, is repeated on its rows.
    """
    own = [str(dim) for dim in runs.dims if dim not in runs.diverged.dims]
    if along not in own:
        raise unknown("dimension", along, own)
    kept = runs.drop_dims([dim for dim in own if dim != along]).reset_coords(drop=True)
    values = [name for name in kept if along in kept[name].dims]
    frame = kept.to_dataframe([*runs.diverged.dims, along])
    return frame.dropna(how="all", subset=values).reset_index()
