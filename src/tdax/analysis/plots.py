"""Draws figures: the mean over seeds, its 95% band, and any diverged runs."""

from collections import Counter
from typing import Any

import matplotlib
import numpy as np
import xarray as xr
from matplotlib import colors, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tdax.analysis import figures, fonts, outcomes, style
from tdax.analysis.curves import curve, drawn_variable, name_of
from tdax.analysis.scores import Score
from tdax.analysis.statistics import Limits, estimate
from tdax.analysis.style import plain, show

_MOST_POINTS = 2000


def draw(runs: xr.Dataset, kind: figures.Figure, score: Score) -> Figure:
    with matplotlib.rc_context(style.SETTINGS):
        seeds = runs.sizes["seed"]
        note = f"mean of {seeds:,} seeds" if seeds > 1 else "one seed"
        band = ", with its 95% band" * (seeds > 1)
        match kind:
            case figures.Curves():
                figure, note = _curves(runs, kind), note + band
            case figures.Sensitivity():
                figure, note = _sensitivity(runs, kind, score), note + band
            case figures.Scoreboard():
                figure, note = _scoreboard(runs, score), note + band.replace("band", "interval")
            case figures.HeatMap():
                figure = _heat_map(runs, kind, score)
        figure.suptitle(plain(f"{runs.attrs['title']}\n({note})"), fontsize=10, wrap=True)
        fonts.cover(figure)
    return figure


def _band(
    axes: Axes, x: np.ndarray, values: np.ndarray, limits: Limits, line: style.Line, **look: Any
) -> Any:
    """Draws `[seeds, len(x)]` values."""
    mean = estimate(values.T, limits)
    low, high = mean.interval()
    if axes.get_yscale() == "log":
        low = np.maximum(low, mean.mean / 10)
    axes.fill_between(x, low, high, color=line.colour, alpha=0.16, linewidth=0)
    axes.grid(True)
    return axes.plot(x, mean.mean, color=line.colour, linestyle=line.dash, **look)[0]


def _groups(runs: xr.Dataset, panels: str | None) -> dict[str, dict[str, Any]]:
    """What each panel selects, by its title."""
    if panels == "family":
        families = runs.family.values
        return {f: {"agent": runs.agent.values[families == f]} for f in dict.fromkeys(families)}
    if panels:
        return {f"{panels} = {show(v)}": {panels: v} for v in runs[panels].values.tolist()}
    return {"": {}}


def _curves(runs: xr.Dataset, kind: figures.Curves) -> Figure:
    variables = [kind.variable] if isinstance(kind.variable, str) else kind.variable
    groups = _groups(runs, kind.panels)
    shared = len(variables) == 1 and kind.panels != "family"
    figure, panels = style.panels(len(variables) * len(groups), sharey=shared)
    free, entries = iter(panels), dict[str, Any]()
    for variable in (drawn_variable(runs, each, kind.against) for each in variables):
        values, name = curve(runs, variable, kind.against), _capital(name_of(variable))
        axis = str(values.dims[-1])
        limits = Limits(outcomes.possible(runs, variable), outcomes.extremes(runs, variable))
        if kind.smooth > 1:
            smoothed = values.rolling({axis: kind.smooth}, min_periods=1).mean()
            values, name = smoothed.where(values.notnull()), f"{name} (mean of last {kind.smooth})"
        values = values[..., :: 1 + values.sizes[axis] // _MOST_POINTS]
        for title, where in groups.items():
            axes = next(free)
            own = _draw_lines(axes, runs.sel(where), values.sel(where), limits, kind)
            axes.set_ylabel(plain(name) if axes is panels[0] or not shared else "")
            # Panels share a legend unless their lines, or their counts of diverged runs, differ.
            if kind.panels and runs.diverged.any():
                style.legend(
                    axes, own, fontsize=7.5, loc="upper center", bbox_to_anchor=(0.5, -0.2)
                )
                figure.set_figheight(figure.get_figheight() + 0.07 * len(own))
            elif kind.panels == "family":
                style.legend(axes, own, fontsize=7.5)
            else:
                entries |= own
            axes.set_title(plain(title) * (kind.panels != "family"))
    if entries:
        style.legend_below(figure, entries)
    return figure


def _draw_lines(
    axes: Axes, runs: xr.Dataset, values: xr.DataArray, limits: Limits, kind: figures.Curves
) -> dict[str, Any]:
    x, entries = values[values.dims[-1]], {}
    axes.set_yscale("log" if kind.log and (values > 0).any() else "linear")
    for line in style.lines(runs.fingerprint):
        shown = values.sel(line.at).values
        # Where only some runs have got to, their mean would be a biased one.
        shown = np.where(np.isnan(shown).any(0), np.nan, shown)
        marker = "o" if np.isfinite(shown).any(0).sum() == 1 else None
        entries[_noted(line, runs)] = _band(axes, x.values, shown, limits, line, marker=marker)
    axes.set_xlabel("Episode" if x.name == "episode" else "Environment steps")
    axes.xaxis.set_major_locator(ticker.MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    if kind.log_x:
        axes.set_xscale("log")
    axes.xaxis.set_major_formatter(ticker.EngFormatter(sep="") if x.name == "step" else "{x:,.0f}")
    axes.update_datalim([(float(x[0]), 1), (float(x[-1]), 1)], updatey=False)
    axes.margins(x=0.01)
    style.number_log_axis(axes)
    return entries


def _sensitivity(runs: xr.Dataset, kind: figures.Sensitivity, score: Score) -> Figure:
    figure, (axes,) = style.panels(1)
    numeric = runs[kind.setting].dtype.kind in "if"
    runs = runs.sortby(kind.setting) if numeric else runs
    (scores, _, limits), values = score.measure(runs), runs[kind.setting].values
    x = values * kind.scale if numeric else np.arange(len(values))
    axes.set_yscale("log" if kind.log and (scores > 0).any() else "linear")
    entries, crosses = {}, Counter[float]()
    for number, line in enumerate(
        style.lines(runs.fingerprint.isel({kind.setting: -1}, drop=True))
    ):
        table = scores.sel(line.at).transpose("seed", kind.setting).values
        entries[line.label] = _band(
            axes, x, table, limits, line, marker="osD^vP*"[number % 7], ms=4
        )
        lost = outcomes.failed(runs).sel(line.at).sum("seed").values
        for place, count in zip(x[lost > 0], lost[lost > 0], strict=True):
            crosses[place] += 1
            axes.annotate(
                f"×{count}", (place, 1), (0, 11 * crosses[place] - 8), ("data", "axes fraction"),
                "offset points", color=line.colour, ha="center",
            )  # fmt: skip
    if not numeric:
        axes.set_xticks(x, map(plain, values))
    elif x.min() >= 0 and x.max() > 20 * (least := x[x > 0].min()):
        axes.set_xscale("symlog", linthresh=least, linscale=0.4)
        axes.set_xticks(ticks := x[:: 1 + len(x) // 10], [f"{value:g}" for value in ticks])
    axes.update_datalim([(float(x.min()), 1), (float(x.max()), 1)], updatey=False)
    axes.autoscale_view()
    # The scale follows the settings that did not diverge, or it would hide all that they show.
    sound = estimate(scores.where(~runs.diverged.any("seed")).values, limits)
    shown, log = np.array([sound.mean, *sound.interval()]), axes.get_yscale() == "log"
    shown = np.log(shown[shown > 0]) if log else shown
    if crosses and len(shown := np.unique(shown[np.isfinite(shown)])) > 1:
        ends = shown[[0, -1]] + np.array([-0.1, 0.1]) * np.ptp(shown)
        axes.set_ylim(*(np.exp(ends) if log else ends))
    style.number_log_axis(axes)
    name = kind.setting if kind.scale == 1 else f"{kind.scale:g} × {kind.setting}"
    name += f" (×n above: n runs {_failures(runs)})" * bool(crosses)
    axes.set(xlabel=plain(name), ylabel=plain(_capital(score.label(runs))))
    style.legend_below(figure, entries)
    return figure


def _scoreboard(runs: xr.Dataset, score: Score) -> Figure:
    figure, (axes,) = style.panels(1)
    (scores, _, limits), lines = score.measure(runs), list(style.lines(runs.fingerprint))
    means = estimate([scores.sel(line.at).values for line in lines], limits)
    rows = np.arange(len(lines))
    axes.hlines(rows, *means.interval(), color=style.COLOURS[0])
    axes.plot(means.mean, rows, "o", color=style.COLOURS[0])
    axes.axvline(means.mean[0], color="0.6", linewidth=0.8, zorder=0)
    axes.set_yticks(rows, [plain(_noted(line, runs)) for line in lines])
    axes.set(xlabel=plain(_capital(score.label(runs))), ylim=(len(lines) - 0.5, -0.5))
    axes.grid(True)
    figure.set_figheight(1.4 + 0.27 * len(lines))
    return figure


def _failures(runs: xr.Dataset) -> str:
    others = (outcomes.failed(runs) & ~runs.diverged).any()
    return "diverged or finished no episode" if others else "diverged"


def _noted(line: style.Line, runs: xr.Dataset) -> str:
    diverged = runs.diverged.sel(line.at).values
    empty = outcomes.no_episode(runs).sel(line.at).values & ~diverged
    counts = {"diverged": diverged.sum(), "finished no episode": empty.sum()}
    notes = [f" ({count}/{len(diverged)} {what})" for what, count in counts.items() if count]
    return line.label + "".join(notes)


def _heat_map(runs: xr.Dataset, kind: figures.HeatMap, score: Score) -> Figure:
    means, diverged = score(runs).mean("seed"), runs.diverged.sum("seed")
    failed = outcomes.failed(runs).sum("seed")
    lines = list(style.lines(runs.fingerprint.isel({kind.x: -1, kind.y: -1}, drop=True)))
    figure, panels = style.panels(len(lines))
    # The colours follow the settings that did not diverge, if there are any.
    known = means.where((diverged == 0) | (diverged > 0).all()).values
    known = known[np.isfinite(known)]
    low, high = (known.min(), known.max()) if known.size else (0, 1)
    norm = (colors.LogNorm if 0 < 20 * low < high else colors.Normalize)(low, high)
    palette = matplotlib.colormaps["viridis" if score.higher_is_better(runs) else "viridis_r"]
    for axes, line in zip(panels, lines, strict=True):
        table, lost = (
            each.sel(line.at).transpose(kind.y, kind.x).values for each in (means, failed)
        )
        image = axes.imshow(
            table,
            palette.with_extremes(bad="0.85", under="0.85", over="0.85"),
            norm,
            aspect="auto",
            origin="lower",
        )
        for (row, column), value in np.ndenumerate(table if table.size <= 100 else []):
            text = [f"{value:.3g}"] * bool(np.isfinite(value))
            text += [f"×{lost[row, column]}"] * bool(lost[row, column])
            dark = np.isfinite(value) and image.to_rgba(value)[1] < 0.6
            axes.text(
                column,
                row,
                "\n".join(text),
                ha="center",
                va="center",
                size=7,
                color="w" if dark else "k",
            )
        for axis, name in ((axes.xaxis, kind.x), (axes.yaxis, kind.y)):
            every = 1 + runs.sizes[name] // 9
            labels = [plain(show(value)) for value in runs[name].values.tolist()]
            axis.set_ticks(range(0, len(labels), every), labels[::every])
            axis.set_label_text(plain(name))
        axes.set_title(plain(line.label))
    note = f"\n(×n: n runs {_failures(runs)})" * bool(failed.any())
    figure.colorbar(image, ax=panels, label=plain(_capital(score.label(runs)) + note))
    return figure


def _capital(text: str) -> str:
    return text[0].upper() + text[1:]
