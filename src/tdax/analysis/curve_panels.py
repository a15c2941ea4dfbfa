"""Panels of lines: the mean over seeds, its 95% band or single runs, and any failed runs."""

from collections import Counter
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from matplotlib import ticker
from matplotlib.axes import Axes

from tdax.analysis import aggregates, figures, outcomes, style
from tdax.analysis.curves import curve, drawn_variable, name_of
from tdax.analysis.scores import Score
from tdax.analysis.statistics import Limits, estimate
from tdax.analysis.style import Entries, Panel, capital, plain, show

_MOST_POINTS, _MOST_RUNS = 2000, 30
_MOST_MARKED = 8  # With more lines, counts of failed runs would cover them.


def _mean_line(
    axes: Axes,
    x: np.ndarray,
    values: np.ndarray,
    limits: Limits,
    line: style.Line,
    single_runs: bool,
    **look: Any,
) -> Any:
    """Draws `[seeds, len(x)]` values."""
    mean = estimate(values.T, limits)
    if single_runs:
        axes.plot(
            x, values[:_MOST_RUNS].T, color=line.colour, alpha=0.25, linewidth=0.5, zorder=1.5
        )
    else:
        low, high = mean.interval()
        if axes.get_yscale() == "log":
            low = np.maximum(low, mean.mean / 10)
        axes.fill_between(x, low, high, color=line.colour, alpha=0.16, linewidth=0)
    axes.grid(True)
    return axes.plot(x, mean.mean, color=line.colour, linestyle=line.dash, **look)[0]


def _groups(runs: xr.Dataset, panels: str | None) -> list[tuple[str, dict[str, Any]]]:
    """Each panel's title, and what it selects."""
    if panels == "family":
        families = runs.family.values
        return [("", {"agent": runs.agent.values[families == f]}) for f in dict.fromkeys(families)]
    if panels and panels != "env":
        return [(f"{panels} = {show(v)}", {panels: v}) for v in runs[panels].values.tolist()]
    return [("", {})]


def curves(runs: xr.Dataset, kind: figures.Curves, study: xr.Dataset) -> list[Panel]:
    """Of one problem's `runs`. The legend counts the failed runs of the whole `study`."""
    variables, panels = [kind.variable] if isinstance(kind.variable, str) else kind.variable, []
    for variable in (drawn_variable(runs, each, kind.against) for each in variables):
        values, name = curve(runs, variable, kind.against), capital(name_of(variable))
        axis = str(values.dims[-1])
        limits = Limits(outcomes.possible(runs, variable), outcomes.extremes(runs, variable))
        if kind.smooth > 1:
            smoothed = values.rolling({axis: kind.smooth}, min_periods=1).mean()
            values, name = smoothed.where(values.notnull()), f"{name} (mean of last {kind.smooth})"
        values = values[..., :: 1 + values.sizes[axis] // _MOST_POINTS].rename(name)
        for title, where in _groups(runs, kind.panels):
            own, by_family = runs.sel(where), kind.panels == "family"
            if (title or "env" in study.dims) and (count := int(own.diverged.sum())):
                title = f"{title}\n({count} diverged)".strip()
            # Families need no colours of their own if each panel can hold its legend.
            inside = by_family and not kind.width and not runs.diverged.any()
            lines = style.lines(own.fingerprint if inside or not by_family else runs.fingerprint)
            named = {style.noted(x, study): x for x in lines if x.at["agent"] in own.agent}
            draw = partial(
                _draw_curves, values.sel(where), limits, kind, named, "finished" in runs, inside
            )
            panels.append(Panel(title, draw, None if by_family else variable))
    return panels


def _draw_curves(
    values: xr.DataArray,
    limits: Limits,
    kind: figures.Curves,
    lines: dict[str, style.Line],
    under_way: bool,
    own_legend: bool,
    axes: Axes,
) -> Entries:
    x, entries = values[values.dims[-1]], {}
    axes.set_yscale("log" if kind.log and (values > 0).any() else "linear")
    for label, line in lines.items():
        shown = values.sel(line.at).values
        if not under_way:  # Where only some runs have got to, their mean would be a biased one.
            shown = np.where(np.isnan(shown).any(0), np.nan, shown)
        marker = "o" if np.isfinite(shown).any(0).sum() == 1 else None
        entries[label] = _mean_line(
            axes, x.values, shown, limits, line, kind.single_runs, marker=marker
        )
    axes.set(
        xlabel="Episode" if x.name == "episode" else "Environment steps", ylabel=plain(values.name)
    )
    axes.xaxis.set_major_locator(ticker.MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    if kind.log_x:
        axes.set_xscale("log", nonpositive="mask")
    axes.xaxis.set_major_formatter(ticker.EngFormatter(sep="") if x.name == "step" else "{x:,.0f}")
    axes.update_datalim([(float(x[0]), 1), (float(x[-1]), 1)], updatey=False)
    axes.margins(x=0.01)
    if own_legend:
        axes.legend(list(entries.values()), list(map(plain, entries)), fontsize=7.5)
    return {} if own_legend else entries


def sensitivity(runs: xr.Dataset, kind: figures.Sensitivity, score: Score) -> list[Panel]:
    if kind.best:
        means = score(runs).mean("seed") * (1 if score.higher_is_better(runs) else -1)
        chosen: Any = means.fillna(-np.inf).argmax(kind.best)
        runs = runs.isel(chosen).drop_vars(kind.best)
    groups = _groups(runs, kind.panels)
    if kind.panels == "agent":
        groups = [(label, {"agent": [label]}) for label in runs.agent.values.tolist()]
    return [
        Panel(title, partial(_draw_sensitivity, runs.sel(at), kind, score), "score")
        for title, at in groups
    ]


def _draw_sensitivity(
    runs: xr.Dataset, kind: figures.Sensitivity, score: Score, axes: Axes
) -> Entries:
    numeric = runs[kind.setting].dtype.kind in "if"
    runs = runs.sortby(kind.setting) if numeric else runs
    (scores, _, limits), values = score.measure(runs), runs[kind.setting].values
    x = values * kind.scale if numeric else np.arange(len(values))
    axes.set_yscale("log" if kind.log and (scores > 0).any() else "linear")
    entries, crosses = {}, Counter[float]()
    lines = list(style.lines(runs.fingerprint.isel({kind.setting: -1}, drop=True)))
    for number, line in enumerate(lines):
        table = scores.sel(line.at).transpose("seed", kind.setting).values
        entries[line.label] = _mean_line(
            axes,
            x,
            table,
            limits,
            line,
            kind.single_runs,
            marker="osD^vP*"[number % 7],
            ms=4 if len(lines) <= _MOST_MARKED else 0,
        )
        lost = outcomes.failed(runs).sel(line.at).sum("seed").values
        marked = (lost > 0) & (len(lines) <= _MOST_MARKED)
        for place, count in zip(x[marked], lost[marked], strict=True):
            crosses[place] += 1
            axes.annotate(
                f"×{count}", (place, 1), (0, -9 * crosses[place]), ("data", "axes fraction"),
                "offset points", color=line.colour, ha="center", size=7, annotation_clip=True,
            )  # fmt: skip
    if not numeric:
        style.name_ticks(axes.xaxis, x, values)
    elif x.min() >= 0 and (x.max() > 20 * x[x > 0].min() if kind.log_x is None else kind.log_x):
        axes.set_xscale("symlog", linthresh=x[x > 0].min(), linscale=0.4)
        axes.set_xticks(ticks := x[:: 1 + len(x) // 10], [f"{value:.3g}" for value in ticks])
        axes.xaxis.set_minor_locator(ticker.NullLocator())
    axes.update_datalim([(float(x.min()), 1), (float(x.max()), 1)], updatey=False)
    axes.autoscale_view()
    # The scale follows the settings that did not diverge, or it would hide all that they show.
    sound = estimate(scores.where(~runs.diverged.any("seed")).values, limits)
    shown, log = np.array([sound.mean, *sound.interval()]), axes.get_yscale() == "log"
    shown = np.log(shown[shown > 0]) if log else shown
    if crosses and len(shown := np.unique(shown[np.isfinite(shown)])) > 1:
        ends = shown[[0, -1]] + np.array([-0.1, 0.1]) * np.ptp(shown)
        axes.set_ylim(*(np.exp(ends) if log else ends))
    name = kind.setting if kind.scale == 1 else f"{kind.scale:g} × {kind.setting}"
    name += f" (×n: n runs {style.failures(runs)})" * bool(crosses)
    axes.set(xlabel=plain(name), ylabel=plain(capital(score.label(runs))))
    return entries


def profiles(runs: xr.Dataset, scores: xr.DataArray) -> list[Panel]:
    table = aggregates.profiles(scores)

    def draw(axes: Axes) -> Entries:
        entries = {}
        for line in style.lines(runs.fingerprint.isel(env=0, drop=True)):
            own = style.rows_of(line, table)
            look: dict[str, Any] = {"color": line.colour}
            axes.fill_between(own.threshold, own.low, own.high, alpha=0.16, linewidth=0, **look)
            (entries[line.label],) = axes.plot(
                own.threshold, own.share, linestyle=line.dash, **look
            )
        axes.set(xlabel="Normalised score", ylabel="Share of runs above it", ylim=(-0.02, 1.02))
        axes.margins(x=0)
        axes.grid(True)
        return entries

    return [Panel("", draw)]
