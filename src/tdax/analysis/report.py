"""The figures of a study, and the files of its report, from its stored runs alone."""

import io
import itertools
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from tdax.analysis import defaults, figures, plots, suites, tables
from tdax.analysis.claims import COLUMNS
from tdax.analysis.questions import Analysis
from tdax.analysis.scores import Score
from tdax.analysis.typeset import typeset
from tdax.core import files, ownership
from tdax.core.errors import InputError, unknown


def plot(
    runs: xr.Dataset, figure: figures.Figure | None = None, score: Score | None = None, **look: Any
) -> Figure:
    """A matplotlib figure of `runs`: by default the study's own.

    `look` replaces the figure's fields, such as `width`, `title`, `ylim`, `log` and `single_runs`.
    """
    analysis = Analysis.of(runs)
    figure, score = figure or analysis.figure, score or analysis.score
    fields = msgspec.structs.asdict(figure)
    for name in look.keys() - fields.keys():
        raise unknown(f"{type(figure).__name__} option", name, fields)
    for name in figure.variables() - set(runs):
        raise unknown("variable", name, map(str, runs))
    return plots.draw(runs, type(figure)(**fields | look), score, analysis.anchors_for(score))


def place_of_report(source: Path) -> Path:
    """The results folder of `source`, or a folder of its own if that holds a user's files."""
    file = source / files.RUNS if source.is_dir() else source
    if file.name == files.RUNS:
        if (file.parent / ownership.PARTS).is_dir():
            ownership.adopt(file.parent)
        if not any(ownership.is_foreign(file.parent / name) for name in ownership.REPORT):
            return file.parent
    return file.with_name(f"{file.stem}-report")


def write_report(runs: xr.Dataset, folder: Path, **look: Any) -> None:
    """Writes the summary and the figure, any claims, and a suite's aggregates and profiles."""
    drawn, written = {"figure": plot(runs, **look)}, {"summary": tables.summarise(runs)}
    if len(claims := tables.verdicts(runs)):
        written["claims"] = claims[COLUMNS]
    if suites.is_suite(runs):
        size = {name: look[name] for name in ("width", "title") if name in look}
        written["aggregate"] = tables.aggregate(runs)
        drawn["aggregate"] = plot(runs, figures.Aggregates(), **size)
        drawn["profiles"] = plot(runs, figures.Profiles(), **size)
    ownership.adopt(folder)
    for name, table in written.items():
        _write_csv(table, folder / f"{name}.csv")
        ownership.write(folder / f"{name}.md", typeset(table, "markdown").encode())
        ownership.write(folder / f"{name}.tex", typeset(table, "latex").encode())
    for name, figure in drawn.items():
        _write_figure(figure, folder / name)
    for name in ownership.REPORT:
        if Path(name).stem not in written | drawn:
            ownership.remove(folder / name)


def write_progress(runs: xr.Dataset, folder: Path, **look: Any) -> pd.DataFrame:
    """Writes curves and a table of a study that has not finished. Gives the table.

    There are no intervals or verdicts, since the runs that finish first are not a fair sample.
    """
    analysis, started = Analysis.of(runs), runs.finished | runs.steps.notnull().any("episode")
    counts = {"finished": runs.finished, "under_way": started & ~runs.finished, "waiting": ~started}
    table = xr.Dataset({name: flags.sum("seed") for name, flags in counts.items()})
    if runs.finished.any() and analysis.score.variables() <= set(runs):
        table["mean_of_finished"] = analysis.score(runs).where(runs.finished).mean("seed")
    frame = table.reset_coords(drop=True).to_dataframe(runs.fingerprint.dims).reset_index()
    figure = analysis.figure
    if not isinstance(figure, figures.Curves) or not figure.variables() <= set(runs):
        figure = defaults.figure(runs.attrs["env"], set(map(str, runs)), [], [])
    drawn = plot(runs, msgspec.structs.replace(figure, single_runs=True), **look)
    ownership.adopt(folder)
    _write_csv(frame, folder / "summary.csv")
    _write_figure(drawn, folder / "figure")
    return frame


def _write_figure(figure: Figure, path: Path) -> None:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # `plot` has said what to install.
        for kind, metadata in (("png", None), ("pdf", {"CreationDate": None})):
            figure.savefig(content := io.BytesIO(), format=kind, metadata=metadata)
            ownership.write(path.with_suffix(f".{kind}"), content.getbuffer())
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
