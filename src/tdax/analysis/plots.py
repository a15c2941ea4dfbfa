"""Draws figures: the mean over seeds, its 95% band, and any diverged runs."""

from typing import Any

import matplotlib
import numpy as np
import xarray as xr
from matplotlib import colors, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tdax.analysis import figures, style
from tdax.analysis.curves import curve, name_of
from tdax.analysis.scores import Score
from tdax.analysis.statistics import estimate
from tdax.analysis.style import plain, show

_MOST_POINTS = 2000


def draw(runs: xr.Dataset, kind: figures.Figure, score: Score) -> Figure:
    with matplotlib.rc_context(style.settings()):
        note = f"mean of {runs.sizes['seed']:,} seeds"
        if isinstance(kind, figures.HeatMap):
            figure = _heat_map(runs, kind, score)
        else:
            curves = isinstance(kind, figures.Curves)
            figure = _curves(runs, kind) if curves else _sensitivity(runs, kind, score)  # type: ignore[arg-type]
            note += ", with its 95% band" * (runs.sizes["seed"] > 1)
        figure.suptitle(plain(f"{runs.attrs['title']}\n({note})"), fontsize=10, wrap=True)
    return figure


def _band(axes: Axes, x: np.ndarray, values: np.ndarray, line: style.Line, **look: Any) -> Any:
    """Draws `[seeds, len(x)]` values."""
    mean = estimate(values, 0)
    low, high = mean.interval()
    if axes.get_yscale() == "log":
        low = np.maximum(low, mean.mean / 10)
    axes.fill_between(x, low, high, color=line.colour, alpha=0.16, linewidth=0)
    axes.grid(True)
    return axes.plot(x, mean.mean, color=line.colour, linestyle=line.dash, **look)[0]


def _legend(owner: Any, entries: dict[str, Any], **place: Any) -> None:
    owner.legend(list(entries.values()), [plain(label) for label in entries], **place)


def _legend_below(figure: Figure, entries: dict[str, Any]) -> None:
    longest = max(map(len, entries))
    columns = int(np.clip(figure.get_figwidth() * 14.5 // (longest + 9), 1, 4))
    rows = -(-len(entries) // columns)
    figure.set_figheight(figure.get_figheight() + 0.19 * (rows - 1))
    _legend(figure, entries, loc="outside lower center", ncols=-(-len(entries) // rows))


def _curves(runs: xr.Dataset, kind: figures.Curves) -> Figure:
    variables = [kind.variable] if isinstance(kind.variable, str) else kind.variable
    groups: dict[str, dict[str, Any]] = {"": {}}
    if kind.panels == "family":
        families = dict.fromkeys(runs.family.values)
        members = [runs.agent.values[runs.family.values == family] for family in families]
        groups = {str(labels[0]): {"agent": labels} for labels in members}
    elif kind.panels:
        groups = {
            f"{kind.panels} = {show(v)}": {kind.panels: v}
            for v in runs[kind.panels].values.tolist()
        }
    figure, panels = style.panels(len(variables) * len(groups), sharey=len(variables) == 1)
    free, entries = iter(panels), {}
    for variable in variables:
        values = curve(runs, variable, kind.against)
        axis = str(values.dims[-1])
        if kind.smooth > 1:
            values = (
                values.rolling({axis: kind.smooth}, min_periods=1).mean().where(values.notnull())
            )
        values = values[..., :: 1 + values.sizes[axis] // _MOST_POINTS]
        for title, where in groups.items():
            axes, own = next(free), {}
            axes.set_yscale("log" if kind.log and (values > 0).any() else "linear")
            for line in style.lines(runs.fingerprint.sel(where)):
                at = where | line.at
                diverged, shown = runs.diverged.sel(at).values, values.sel(at).values
                # Where only some runs have got to, their mean would be a biased one.
                shown = np.where(np.isnan(shown[~diverged]).any(0), np.nan, shown)
                note = f" ({diverged.sum()}/{len(diverged)} diverged)" * bool(diverged.any())
                marker = "o" if shown.shape[1] == 1 else None
                own[line.label + note] = _band(
                    axes, values[axis].values, shown, line, marker=marker
                )
            name = name_of(variable) + f" (mean of last {kind.smooth})" * (kind.smooth > 1)
            axes.set(xlabel="Episode" if axis == "episode" else "Environment steps")
            axes.xaxis.set_major_locator(ticker.MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
            axes.xaxis.set_major_formatter(
                ticker.EngFormatter(sep="") if axis == "step" else "{x:,.0f}"
            )
            axes.margins(x=0.01)
            if axes.get_subplotspec().is_first_col() or len(variables) > 1:  # type: ignore[union-attr]
                axes.set_ylabel(plain(_capital(name)))
            if kind.panels == "family":
                _legend(axes, own, fontsize=8)
            else:
                axes.set_title(plain(title))
                entries |= own
    if entries:
        _legend_below(figure, entries)
    return figure


def _sensitivity(runs: xr.Dataset, kind: figures.Sensitivity, score: Score) -> Figure:
    figure, (axes,) = style.panels(1)
    runs = runs.sortby(kind.setting) if runs[kind.setting].dtype.kind in "if" else runs
    scores, values = score(runs), runs[kind.setting].values
    x = values * kind.scale if values.dtype.kind in "if" else np.arange(len(values))
    axes.set_yscale("log" if kind.log else "linear")
    entries, crosses = {}, {}
    lines = style.lines(runs.fingerprint.isel({kind.setting: -1}, drop=True))
    for number, line in enumerate(lines):
        table = scores.sel(line.at).transpose("seed", kind.setting).values
        marker = "osD^vP*"[number % 7]
        entries[line.label] = _band(axes, x, table, line, marker=marker, markersize=4)
        diverged = runs.diverged.sel(line.at).sum("seed").values
        for place, count in zip(x[diverged > 0], diverged[diverged > 0], strict=True):
            crosses[place] = crosses.get(place, 0) + 1
            axes.annotate(
                f"\N{MULTIPLICATION SIGN}{count}", (place, 1), (0, 11 * crosses[place] - 8),
                ("data", "axes fraction"), "offset points", color=line.colour, ha="center",
            )  # fmt: skip
    if values.dtype.kind not in "if":
        axes.set_xticks(x, map(plain, values))
    elif (positive := x[x > 0]).size and positive.max() > 20 * positive.min():
        if (x > 0).all():
            axes.set_xscale("log")
        else:
            axes.set_xscale("symlog", linthresh=positive.min(), linscale=0.4)
        if len(x) <= 10:
            axes.set_xticks(x, [f"{value:g}" for value in x])
            axes.xaxis.set_minor_locator(ticker.NullLocator())
    axes.update_datalim([(x.min(), 1), (x.max(), 1)], updatey=False)
    axes.autoscale_view()
    name = (
        kind.setting
        if kind.scale == 1
        else f"{kind.scale:g} \N{MULTIPLICATION SIGN} {kind.setting}"
    )
    name += " (\N{MULTIPLICATION SIGN}n above: n runs diverged)" * bool(crosses)
    axes.set(xlabel=plain(name), ylabel=plain(_capital(score.label(runs))))
    _legend_below(figure, entries)
    return figure


def _heat_map(runs: xr.Dataset, kind: figures.HeatMap, score: Score) -> Figure:
    means, diverged = score(runs).mean("seed"), runs.diverged.sum("seed")
    lines = list(style.lines(runs.fingerprint.isel({kind.x: -1, kind.y: -1}, drop=True)))
    figure, panels = style.panels(len(lines))
    known = means.values[np.isfinite(means.values)]
    low, high = (known.min(), known.max()) if known.size else (0, 1)
    norm = (colors.LogNorm if 0 < 20 * low < high else colors.Normalize)(low, high)
    palette = matplotlib.colormaps["viridis" if score.higher_is_better(runs) else "viridis_r"]
    for axes, line in zip(panels, lines, strict=True):
        table, lost = (
            each.sel(line.at).transpose(kind.y, kind.x).values for each in (means, diverged)
        )
        image = axes.imshow(
            table, palette.with_extremes(bad="0.85"), norm, aspect="auto", origin="lower"
        )
        for (row, column), value in np.ndenumerate(table if table.size <= 100 else []):
            text = [f"{value:.3g}"] * bool(np.isfinite(value))
            text += [f"\N{MULTIPLICATION SIGN}{lost[row, column]}"] * bool(lost[row, column])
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
    note = "\n(\N{MULTIPLICATION SIGN}n: n runs diverged)" * bool(diverged.any())
    figure.colorbar(image, ax=panels, label=plain(_capital(score.label(runs)) + note))
    return figure


def _capital(text: str) -> str:
    return text[0].upper() + text[1:]
