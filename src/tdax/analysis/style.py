"""How figures look: panels, and which line gets which colour and dash."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib import colormaps, ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from tdax.analysis import fonts, outcomes

# Okabe and Ito's palette, which survives colour blindness, without its yellow.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_DASHES = {"": "-", "eq24": (0, (1, 1.2)), "auto": "-.", "fast-dqn": "-."}
_DASHED = (0, (3.5, 1.5))


SETTINGS: Any = {
    "font.family": fonts.FAMILY,
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "0.92",
    "legend.frameon": False,
    "legend.handlelength": 2.8,
    "lines.linewidth": 1.4,
}


def plain(text: object) -> str:
    """A user's text, which matplotlib must not read as mathematics."""
    return str(text).replace("$", r"\$")


def show(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)


def capital(text: str) -> str:
    return text[0].upper() + text[1:]


type Entries = dict[str, Any]  # For the legend: a line by its label.


class Panel(NamedTuple):
    """Neighbours with the same `scale` share their vertical axis."""

    title: str
    draw: Callable[[Axes], Entries]
    scale: Hashable = None


def name_ticks(axis: Axis, places: np.ndarray, values: Any) -> None:
    """A tick for each value. If they are words, none may be dropped to make room."""
    values = np.asarray(values)
    axis.set_ticks(
        places, [plain(f"{x:.3g}" if isinstance(x, float) else x) for x in values.tolist()]
    )
    axis.set_gid("words" if values.dtype.kind not in "if" else "")


def number_log_axis(axes: Axes) -> None:
    """Labels a short logarithmic vertical axis with 1, 2, 5, 10 in place of powers."""
    low, high = axes.get_ylim()
    if axes.get_yscale() == "log" and high < 500 * low:
        wide = high > 3 * low
        axes.yaxis.set_major_locator(
            ticker.LogLocator(subs=(1, 2, 5)) if wide else ticker.AutoLocator()
        )
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter(ticker.NullFormatter())


class Line(NamedTuple):
    at: dict[str, Any]
    label: str
    colour: Any
    dash: Any


def rows_of(line: Line, table: pd.DataFrame) -> pd.DataFrame:
    return table[(table[list(line.at)] == pd.Series(line.at)).all(axis=1)]


def noted(line: Line, runs: xr.Dataset) -> str:
    """Its label, with how many of its runs failed."""
    diverged = runs.diverged.sel(line.at).values
    crashed = runs.crashed.sel(line.at).values if "crashed" in runs else np.zeros_like(diverged)
    empty = outcomes.no_episode(runs).sel(line.at).values & ~diverged
    flags = {"diverged": diverged & ~crashed, "crashed": crashed, "finished no episode": empty}
    return line.label + "".join(
        f" ({x.sum()}/{x.size} {what})" for what, x in flags.items() if x.any()
    )


def failures(runs: xr.Dataset) -> str:
    others = (outcomes.failed(runs) & ~runs.diverged).any()
    return "diverged or finished no episode" if others else "diverged"


def lines(cells: xr.DataArray) -> Iterator[Line]:
    """A line for each distinct cell of `cells`, whose first dimension is `agent`.

    A learner and its accelerated forms share a colour, unless they are alone. Plain is solid.
    """
    seen: Counter[Any] = Counter()
    found = []
    for cell in np.ndindex(cells.shape):
        at = {
            str(dim): cells[dim].values.tolist()[i] for dim, i in zip(cells.dims, cell, strict=True)
        }
        own = cells.sel(agent=at["agent"])
        unused = [dim for dim in own.dims if (own == own.isel({dim: 0})).all()]
        if any(cell[cells.dims.index(dim)] for dim in unused):
            continue
        values = [f"{name} = {show(at[str(name)])}" for name in own.dims if name not in unused]
        names = [at["agent"]] if cells.sizes["agent"] > 1 or not values else []
        family, variant = own.family.item(), own.variant.item()
        seen[family, variant] += 1
        accelerated = (
            family if family in ("grl", "fast-dqn") else variant.replace("average", "").strip("+")
        )
        found.append((at, ", ".join(names + values), (family, seen[family, variant]), accelerated))
    groups = [group for _, _, group, _ in found]
    keys: list[Any] = groups if len(set(groups)) > 1 else list(range(len(found)))
    distinct = list(dict.fromkeys(keys))
    palette = (
        COLOURS
        if len(distinct) <= len(COLOURS)
        else colormaps["viridis"](np.linspace(0, 0.9, len(distinct)))
    )
    mixed = len({variant for *_, variant in found}) > 1
    for (at, label, _, variant), key in zip(found, keys, strict=True):
        dash = _DASHES.get(variant, _DASHED) if mixed else "-"
        yield Line(at, label, palette[distinct.index(key)], dash)
