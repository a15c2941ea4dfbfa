"""Panels with one mark for each agent and setting: scoreboards, aggregates and heat maps."""

from functools import partial
from typing import Any

import matplotlib
import numpy as np
import xarray as xr
from matplotlib import colors
from matplotlib.axes import Axes

from tdax.analysis import aggregates as statistics
from tdax.analysis import figures, outcomes, style
from tdax.analysis.scores import Score
from tdax.analysis.statistics import estimate
from tdax.analysis.style import Entries, Panel, capital, plain


def _draw_rows(
    labels: list[str],
    name: str,
    numbers: Any,
    line: float,
    axes: Axes,
    colours: Any = style.COLOURS[0],
) -> Entries:
    """`numbers` are the estimates and the ends of their intervals."""
    rows, (middle, low, high) = np.arange(len(labels)), numbers
    axes.hlines(rows, low, high, colors=colours)
    axes.scatter(middle, rows, 20, color=colours, zorder=3)
    axes.axvline(line, color="0.6", linewidth=0.8, zorder=0)
    style.name_ticks(axes.yaxis, rows, labels)
    axes.set(xlabel=plain(name), ylim=(len(labels) - 0.5, -0.5))
    axes.grid(True)
    return {}


def scoreboard(runs: xr.Dataset, kind: figures.Scoreboard, score: Score) -> list[Panel]:
    (scores, _, limits), lines = score.measure(runs), list(style.lines(runs.fingerprint))
    means = estimate([scores.sel(line.at).values for line in lines], limits)

    def draw(axes: Axes) -> Entries:
        axes.set_xscale("log" if kind.log_x else "linear")
        labels, name = [style.noted(line, runs) for line in lines], capital(score.label(runs))
        return _draw_rows(labels, name, (means.mean, *means.interval()), means.mean[0], axes)

    return [Panel("", draw)]


def aggregates(runs: xr.Dataset, scores: xr.DataArray) -> list[Panel]:
    table, panels = statistics.table(scores), []
    lines = list(style.lines(runs.fingerprint.isel(env=0, drop=True)))
    names = {
        "iqm": "IQM of the normalised score",
        "mean": "Mean normalised score",
        "optimality_gap": "Optimality gap (lower is better)",
        statistics.IMPROVEMENT: f"Probability of improving on {runs.agent.values[0]}",
    }
    for statistic, own in table.groupby("statistic", sort=False):
        rows = [style.rows_of(line, own)[["estimate", "low", "high"]].mean() for line in lines]
        numbers = np.array(rows).T
        line = 0.5 if statistic == statistics.IMPROVEMENT else numbers[0, 0]
        labels = [each.label for each in lines]
        panels.append(
            Panel(
                "",
                partial(
                    _draw_rows,
                    labels,
                    names[str(statistic)],
                    numbers,
                    line,
                    colours=[each.colour for each in lines],
                ),
            )
        )
    return panels


def heat_maps(runs: xr.Dataset, kind: figures.HeatMap, score: Score, alone: bool) -> list[Panel]:
    """If the problem is `alone` in the figure, its panels share one colour bar."""
    means, diverged = score(runs).mean("seed"), runs.diverged.sum("seed")
    failed = outcomes.failed(runs).sum("seed")
    # The colours follow the settings that did not diverge, if there are any.
    known = means.where((diverged == 0) | (diverged > 0).all()).values
    known = known[np.isfinite(known)]
    low, high = (known.min(), known.max()) if known.size else (0, 1)
    norm = (colors.LogNorm if 0 < 20 * low < high else colors.Normalize)(low, high)
    palette = matplotlib.colormaps["viridis" if score.higher_is_better(runs) else "viridis_r"]
    palette = palette.with_extremes(bad="0.85", under="0.85", over="0.85")
    lines = list(style.lines(runs.fingerprint.isel({kind.x: -1, kind.y: -1}, drop=True)))
    drawn: list[Axes] = []

    def draw(line: style.Line, axes: Axes) -> Entries:
        table, lost = (x.sel(line.at).transpose(kind.y, kind.x).values for x in (means, failed))
        image = axes.imshow(table, palette, norm, aspect="auto", origin="lower")
        for (row, column), value in np.ndenumerate(table if table.size <= 100 else []):
            text = [f"{value:.3g}"] * bool(np.isfinite(value))
            text += [f"×{lost[row, column]}"] * bool(lost[row, column])
            dark = np.isfinite(value) and image.to_rgba(value)[1] < 0.6
            look: dict[str, Any] = {"ha": "center", "va": "center", "size": 7, "in_layout": False}
            axes.text(
                column, row, "\n".join(text), color="w" if dark else "k", gid="optional", **look
            )
        for axis, name in ((axes.xaxis, kind.x), (axes.yaxis, kind.y)):
            values = runs[name].values
            style.name_ticks(axis, np.arange(len(values)), values)
            axis.set_label_text(plain(name))
        drawn.append(axes)
        if not alone or len(drawn) == len(lines):
            note = f"\n(×n: n runs {style.failures(runs)})" * bool(failed.any())
            label = plain(capital(score.label(runs)) + note)
            axes.figure.colorbar(image, ax=drawn if alone else axes, label=label)
        return {}

    return [Panel(line.label, partial(draw, line)) for line in lines]
