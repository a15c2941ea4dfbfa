"""Lays out a figure: its panels, their limits, the title and the legend."""

import math
import warnings

import matplotlib
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tdax.analysis import curve_panels, figures, fitting, fonts, score_panels, style, suites
from tdax.analysis.scores import Score
from tdax.analysis.style import Panel, plain

_PANEL_WIDTH, _LEAST_WIDTH = 3.2, 1.6  # Inches.
_MARGIN = 0.55  # The inches that ticks and labels take beside a panel.


def draw(runs: xr.Dataset, kind: figures.Figure, score: Score, anchors: suites.Anchors) -> Figure:
    kind.check(runs)
    with matplotlib.rc_context(style.SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # `fonts.cover` says what to install.
        panels, note = _panels(runs, kind, score, anchors)
        figure, columns = _blank(len(panels), kind)
        figure.set_layout_engine(engine := fitting.Fitting())
        rows = math.ceil(len(panels) / columns)
        grid = list(figure.subplots(rows, columns, squeeze=False).flat)
        for spare in grid[len(panels) :]:
            spare.remove()
        entries: style.Entries = {}
        for panel, axes in zip(panels, grid, strict=False):
            axes.set_title(plain(panel.title))
            entries |= panel.draw(axes)
            if kind.xlim:
                axes.set_xlim(*kind.xlim)
            if kind.ylim:
                axes.set_ylim(*kind.ylim)
        _share(panels, grid, columns)
        for axes in grid[: len(panels)]:
            style.number_log_axis(axes)
        if entries:
            fitting.legend_below(figure, list(entries.values()), list(map(plain, entries)))
        if title := f"{runs.attrs['title']}\n({note})" if kind.title is None else kind.title:
            figure.suptitle(plain(title), fontsize=10)
        fonts.cover(figure)
        if kind.height:
            figure.set_figheight(kind.height)
        else:
            _grow(figure, engine, rows, columns)
    return figure


def _panels(
    runs: xr.Dataset, kind: figures.Figure, score: Score, anchors: suites.Anchors
) -> tuple[list[Panel], str]:
    """The panels, and a note on what they show."""
    seeds = runs.sizes["seed"]
    if isinstance(kind, figures.Aggregates | figures.Profiles):
        scores = suites.normalised(runs, score, anchors)
        of_suite = (
            score_panels.aggregates
            if isinstance(kind, figures.Aggregates)
            else curve_panels.profiles
        )
        return of_suite(runs, scores), f"{seeds:,} seeds each" + ", with 95% intervals" * (
            seeds > 1
        )
    panels = []
    for label, own in suites.by_problem(runs).items():
        match kind:
            case figures.Curves():
                found, spread = curve_panels.curves(own, kind, runs), ", with its 95% band"
            case figures.Sensitivity():
                found, spread = curve_panels.sensitivity(own, kind, score), ", with its 95% band"
            case figures.Scoreboard():
                found, spread = score_panels.scoreboard(own, kind, score), ", with its 95% interval"
            case figures.HeatMap():
                found, spread = (
                    score_panels.heat_maps(own, kind, score, not suites.is_suite(runs)),
                    "",
                )
        for panel in found:
            title = "\n".join(filter(None, [label * suites.is_suite(runs), panel.title]))
            panels.append(panel._replace(title=title, scale=panel.scale and (label, panel.scale)))
    if "finished" in runs:
        return panels, "so far: the mean of whichever runs have got there, and single runs"
    spread = ", with single runs" if getattr(kind, "single_runs", False) else spread
    return panels, f"mean of {seeds:,} seeds{spread}" if seeds > 1 else "one seed"


def _blank(count: int, kind: figures.Figure) -> tuple[Figure, int]:
    """A figure of the right width, and its columns of panels."""
    columns = count if count <= 3 else math.ceil(math.sqrt(count))
    width = kind.width or (6.4 if count == 1 else max(7.2, _PANEL_WIDTH * columns))
    # A score's long name, names down the side or a colour bar would fill a narrow panel.
    least = _LEAST_WIDTH * (1 if isinstance(kind, figures.Curves) else 1.6)
    return fitting.PaperFigure((width, 4)), min(columns, max(1, int(width / least)))


def _share(panels: list[Panel], grid: list[Axes], columns: int) -> None:
    """Panels on one scale get the same vertical axis, which a row labels once."""
    for place, (panel, axes) in enumerate(zip(panels, grid, strict=False)):
        if panel.scale and place and panels[place - 1].scale == panel.scale:
            ends = [*axes.get_ylim(), *grid[place - 1].get_ylim()]
            axes.sharey(grid[place - 1])
            axes.set_ylim(min(ends), max(ends))
            if place % columns:
                axes.set_ylabel("")
                axes.tick_params(which="both", labelleft=False)


def _grow(figure: Figure, engine: fitting.Fitting, rows: int, columns: int) -> None:
    """Sets the height at which the panels have a good shape, whatever text surrounds them."""
    margins, first = engine.fit_margins(figure), figure.axes[0]
    wanted = min(max(0.62 * (figure.get_figwidth() / columns - _MARGIN), 1.1), 3.0)
    if first.yaxis.get_gid() == "words":
        labels = first.get_yticklabels()
        tallest = max(label.get_window_extent().height for label in labels) / figure.dpi
        wanted = max(len(labels) * (0.1 + tallest), wanted * bool(first.images))
    figure.set_figheight(margins + rows * (wanted + 2 * _MARGIN))
    engine.execute(figure)
    figure.set_figheight(figure.get_figheight() + rows * (wanted - first.bbox.height / figure.dpi))
