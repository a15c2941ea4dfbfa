"""A figure whose text fits, at whatever size it is given, and whose fonts a journal accepts."""

import itertools
import math
import re
import textwrap
from typing import Any

import matplotlib
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.text import Text

NARROW = 5.0  # Inches, under which text is smaller.
_SMALL, _LEGEND_COLUMNS, _PASSES = 7.0, 4, 6
_GAP = 3.5 / 72  # Inches between two texts.


class PaperFigure(Figure):
    """Embeds TrueType fonts however it is saved. matplotlib's default is Type 3."""

    def savefig(self, *args: Any, **options: Any) -> None:
        with matplotlib.rc_context({"pdf.fonttype": 42, "ps.fonttype": 42, "savefig.dpi": 200}):
            super().savefig(*args, **options)


class Fitting(ConstrainedLayoutEngine):
    """Also wraps titles and labels, thins or turns ticks, and gives the legend its columns."""

    def __init__(self) -> None:
        super().__init__()
        self._unwrapped: dict[tuple[Text, str], str] = {}

    def execute(self, fig: Figure) -> Any:
        self.fit_margins(fig)
        for _ in range(_PASSES):
            layout = super().execute(fig)
            if not any([self._fit_panel(axes) for axes in fig.axes]):  # noqa: C419  All are fitted.
                break
        return layout

    def fit_margins(self, figure: Figure) -> float:
        """Fits the text that the figure's width alone decides. Gives its height in inches."""
        if figure.get_figwidth() < NARROW:
            for axes in figure.axes:
                axes.tick_params(which="both", labelsize=_SMALL, pad=2)
            for text in figure.findobj(Text):
                text.set_fontsize(min(float(text.get_fontsize()), _SMALL + (text in figure.texts)))
        room = figure.bbox.width - 4 * _GAP * figure.dpi
        for title in figure.texts:
            self._wrap(title, room)
        for axes in figure.axes:
            if _has_words(axes.yaxis):
                for label in (labels := axes.get_yticklabels()):
                    self._wrap(label, 0.4 * room)
                axes.yaxis.set_major_formatter(
                    ticker.FixedFormatter([x.get_text() for x in labels])
                )
        if figure.legends:
            self._fit_legend(figure, room)
        heights = (part.get_window_extent().height for part in (*figure.texts, *figure.legends))
        return sum(heights) / figure.dpi

    def _fit_legend(self, figure: Figure, room: float) -> None:
        while (legend := figure.legends[0]).get_window_extent().width > room:
            texts, columns = legend.get_texts(), legend._ncols  # type: ignore[attr-defined]
            if columns == 1:
                handle = legend.get_window_extent().width - max(map(_width, texts))
                for text in texts:
                    self._wrap(text, room - handle)
                return
            legend.remove()
            entries = legend.legend_handles, [text.get_text() for text in texts]
            legend_below(figure, *entries, columns - 1, prop=texts[0].get_fontproperties())

    def _fit_panel(self, axes: Axes) -> bool:
        """Whether it changed anything."""
        box, page = axes.bbox, axes.figure.bbox
        changes = [
            self._wrap(axes.yaxis.label, min(1.1 * box.height, _span(box.intervaly, page.height)))
        ]
        for text in (axes.title, axes.xaxis.label):
            changes.append(self._wrap(text, min(1.1 * box.width, _span(box.intervalx, page.width))))
        changes += map(_fit_ticks, (axes.xaxis, axes.yaxis))
        notes = [text for text in axes.texts if text.get_visible() and text.get_gid() == "optional"]
        if _crowded(notes) or not all(_inside(note, axes) for note in notes):
            for note in notes:
                note.set_visible(False)
        return any(changes)

    def _wrap(self, text: Text, room: float) -> bool:
        before = text.get_text()
        whole = self._unwrapped.get((text, before), before)
        letters = max(map(len, before.split("\n")))
        while letters > 4 and (length := _width(text)) > room:
            letters = min(letters - 1, math.ceil(letters * room / length))
            text.set_text(_fill(whole, letters))
        self._unwrapped[text, text.get_text()] = whole
        return text.get_text() != before


def legend_below(
    figure: Figure,
    handles: list[Any],
    labels: list[str],
    columns: int = _LEGEND_COLUMNS,
    **look: Any,
) -> None:
    rows = math.ceil(len(labels) / columns)
    figure.legend(
        handles,
        labels,
        loc="outside lower center",
        ncols=math.ceil(len(labels) / rows),
        frameon=False,
        handlelength=2.6,
        columnspacing=1.4,
        **look,
    )


def _fill(text: str, letters: int) -> str:
    """In lines of so many letters. An agent's text breaks best after a comma or a colon."""

    def parted(word: re.Match[str]) -> str:
        return re.sub("(?<=[,:])(?=.)", " ", word[0]) if len(word[0]) > letters else word[0]

    lines = re.sub(r"\S+", parted, text).split("\n")
    filled = "\n".join(textwrap.fill(line, letters, break_on_hyphens=False) for line in lines)
    return filled.replace("\\\n$", "\n\\$")  # Or the dollar would start mathematics.


def _width(text: Text) -> float:
    """Along its lines, in pixels."""
    box = text.get_window_extent()
    return box.height if text.get_rotation() == 90 else box.width


def _span(ends: Any, page: float) -> float:
    """The longest text that fits on the page if it is centred between `ends`."""
    return 2 * min(middle := sum(ends) / 2, page - middle) - 4


def _inside(text: Text, axes: Axes) -> bool:
    box = text.get_window_extent()
    return axes.bbox.contains(*box.min) and axes.bbox.contains(*box.max)


def _shown_labels(axis: Axis, minor: bool = False) -> list[tuple[float, Text]]:
    """The tick labels that get drawn, each after its place."""
    low, high = sorted(axis.get_view_interval())
    slack, places = 1e-9 * (high - low), axis.get_ticklocs(minor=minor)
    labels = zip(places, axis.get_ticklabels(minor), strict=False)
    return [(at, x) for at, x in labels if x.get_text() and low - slack <= at <= high + slack]


def _has_words(axis: Axis) -> bool:
    return axis.get_gid() == "words"


def _crowded(texts: list[Text]) -> bool:
    boxes = [x.get_window_extent().padded(_GAP * x.get_figure(root=True).dpi / 2) for x in texts]  # type: ignore[union-attr]
    return any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))


def _fit_ticks(axis: Axis) -> bool:
    major, minor = _shown_labels(axis), _shown_labels(axis, minor=True)
    if axis.get_major_formatter().get_offset():  # It would sit where a label or a title is.
        axis.set_major_formatter("{x:.8g}")
        return True
    if not _crowded([label for _, label in major + minor]):
        return False
    if minor and len(major) > 1:
        axis.set_minor_formatter(ticker.NullFormatter())
    elif _has_words(axis) and axis.axis_name == "x" and not major[0][1].get_rotation():  # type: ignore[attr-defined]
        names = [label.get_text() for _, label in major]
        letters = max(len(word) for name in names for word in name.split())
        filled = [_fill(name, max(letters, 8)) for name in names]
        axis.set_ticks([at for at, _ in major], filled)
        axis.set_tick_params(labelrotation=90 * (filled == names))
    elif _has_words(axis):  # No name can be left out.
        axis.set_tick_params(labelsize=0.85 * float(major[0][1].get_fontsize()))
    else:
        kept = sorted(major + minor, key=lambda tick: tick[0])[::2]
        axis.set_minor_formatter(ticker.NullFormatter())
        axis.set_major_locator(ticker.FixedLocator([at for at, _ in kept]))
        axis.set_major_formatter(ticker.FixedFormatter([x.get_text() for _, x in kept]))
    return True
