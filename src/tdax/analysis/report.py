"""The tables and the figure of a study, from its stored runs alone."""

import io
import itertools
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
import msgspec
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from tdax.analysis import figures, outcomes, plots, style
from tdax.analysis.claims import COLUMNS, Claim, judge
from tdax.analysis.curves import curve, grid_of
from tdax.analysis.scores import Convergence, Mean, Score
from tdax.analysis.statistics import Limits, estimate
from tdax.core import files, ownership
from tdax.core.errors import InputError, unknown
from tdax.core.names import dims_of


class Analysis(msgspec.Struct, frozen=True):
    """What a study asks of its runs. It is stored in them."""

    score: Score
    figure: figures.Figure
    claims: list[Claim]

    @classmethod
    def of(cls, runs: xr.Dataset) -> Analysis:
        return msgspec.json.decode(runs.attrs["analysis"], type=cls)

    def check(
        self, cells: xr.DataArray, variables: set[str], length: int, attrs: dict[str, Any]
    ) -> None:
        """Refuses what could not be computed from runs that will have all these."""
        parts: Any = (
            (self.score, Score),
            (self.figure, figures.Figure),
            *((c, Claim) for c in self.claims),
        )
        for part, kind in parts:
            if not isinstance(part, kind):
                raise InputError(
                    f"{part!r} is in the place of a tdax score, figure or claim; use one"
                )
        needed = self.score.variables() | self.figure.variables()
        scores = [self.score]
        for claim in self.claims:
            needed |= claim.variables() - {"seconds"}
            for arm in claim.arms():
                arm.pick(cells)
                scores.append(arm.score or self.score)
        for each in scores:
            if isinstance(each, Mean) and dims_of(each.variable, 1) == ("step",):
                each.check_records(attrs["step_budget"] or 10**9, attrs["every"] or 1)
            else:
                each.check(length)
        for name in needed - variables:
            missing = unknown("variable", name, sorted(variables))
            raise InputError(f"{missing} (every, evaluate, timed and diagnostics record more)")
        for each in scores:
            each.higher_is_better(xr.Dataset(attrs=attrs))
        for name in self.figure.swept() - set(cells.dims):
            raise InputError(f"the figure needs several values of {name}; give them in settings")


def summarise(runs: xr.Dataset, score: Score | None = None) -> pd.DataFrame:
    """A row for each agent and setting: the mean score and its paired gap to the first agent's.

    Both have 95% intervals. A run that failed counts, at the worst score in the study.
    """
    score = score or Analysis.of(runs).score
    return _table(*_with_scores(runs, score), score)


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


def best_cells(runs: xr.Dataset, score: Score) -> dict[str, dict[str, Any]]:
    """For each agent, the swept values with the best mean score on all the seeds of `runs`."""
    return _best_cells(_with_scores(runs, score)[0], score)


def _best_cells(runs: xr.Dataset, score: Score) -> dict[str, dict[str, Any]]:
    loss = runs["_score"].mean("seed") * (-1 if score.higher_is_better(runs) else 1)
    chosen = {}
    for label, own in zip(runs.agent.values.tolist(), loss.fillna(np.inf), strict=True):
        cell = np.unravel_index(own.values.argmin(), own.shape)
        chosen[label] = {
            str(d): runs[d].values.tolist()[i] for d, i in zip(own.dims, cell, strict=True)
        }
    return chosen


def best(runs: xr.Dataset, score: Score | None = None) -> pd.DataFrame:
    """Each agent's best setting, picked on the first half of the seeds and scored on the rest."""
    score, half = score or Analysis.of(runs).score, runs.sizes["seed"] // 2
    if not half:
        raise InputError("picking a setting and scoring it need different seeds; run at least two")
    runs, limits = _with_scores(runs, score)
    chosen = _best_cells(runs.isel(seed=slice(half)), score)
    held_out = runs.isel(seed=slice(half, None))
    cells = [held_out.sel({"agent": [label], **at}, drop=True) for label, at in chosen.items()]
    table = _table(xr.concat(cells, "agent"), limits, score)
    return pd.concat(
        [table.agent, pd.DataFrame(chosen.values()), table.drop(columns="agent")], axis=1
    )


def verdicts(runs: xr.Dataset) -> pd.DataFrame:
    """A row for each of the study's claims: the columns of `claims.csv` and the uncorrected `p`."""
    analysis = Analysis.of(runs)
    return judge(analysis.claims, runs, analysis.score)


def plot(
    runs: xr.Dataset, figure: figures.Figure | None = None, score: Score | None = None
) -> Figure:
    """A matplotlib figure of `runs`: by default the study's own."""
    analysis = Analysis.of(runs)
    return plots.draw(runs, figure or analysis.figure, score or analysis.score)


def place_of_report(source: Path) -> Path:
    """The results folder of `source`, or a folder of its own if that holds a user's files."""
    file = source / files.RUNS if source.is_dir() else source
    if file.name == files.RUNS:
        if (file.parent / ownership.PARTS).is_dir():
            ownership.adopt(file.parent)
        if not any(ownership.is_foreign(file.parent / name) for name in ownership.REPORT):
            return file.parent
    return file.with_name(f"{file.stem}-report")


def write_report(runs: xr.Dataset, folder: Path) -> None:
    """Writes `summary.csv`, `figure.png`, `figure.pdf`, and `claims.csv` if there are claims."""
    ownership.adopt(folder)
    _write_csv(summarise(runs), folder / "summary.csv")
    if len(claims := verdicts(runs)):
        _write_csv(claims[COLUMNS], folder / "claims.csv")
    else:
        ownership.remove(folder / "claims.csv")
    figure = plot(runs)
    with matplotlib.rc_context(style.SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # `plot` has said what to install.
        for kind, metadata in (("png", None), ("pdf", {"CreationDate": None})):
            figure.savefig(content := io.BytesIO(), format=kind, metadata=metadata)
            ownership.write(folder / f"figure.{kind}", content.getbuffer())
            figure.set_layout_engine("none")  # Laid out once is enough.


def _write_csv(table: pd.DataFrame, path: Path) -> None:
    # A spreadsheet would run text that starts like a formula.
    safe = table.replace(r"^(?=[=+\-@\t\r])", "'", regex=True)
    ownership.write(path, safe.to_csv(index=False, float_format="%.10g").encode())


def merge(parts: Sequence[xr.Dataset]) -> xr.Dataset:
    """One dataset from runs of the same study on different seeds."""
    for part in parts[1:]:
        if not part.fingerprint.equals(parts[0].fingerprint):
            raise InputError(
                "these runs differ in agents, settings, length, code, --plain-xla or device, so "
                "they cannot be merged; report each folder alone"
            )
    seeds = np.unique(np.concatenate([part.seed.values for part in parts]))
    gaps = [f"{a + 1}:{b}" for a, b in itertools.pairwise(seeds.tolist()) if b > a + 1]
    if gaps:
        raise InputError(
            f"seeds {', '.join(gaps)} are missing between these runs; add their folders, "
            "or run them"
        )
    return xr.concat(parts, "seed", join="outer").drop_duplicates("seed").sortby("seed")
