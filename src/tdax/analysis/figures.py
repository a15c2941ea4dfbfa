"""The kinds of figure, as data that is stored with the runs."""

import math
from numbers import Real
from typing import Any, Literal

import xarray as xr

from tdax.analysis.scores import Spec
from tdax.core.errors import InputError

type Ends = tuple[float | None, float | None]


def _check_ends(name: str, ends: Any, log: bool) -> None:
    pair = isinstance(ends, tuple | list) and len(ends) == 2 and ends[0] != ends[1]
    if not pair or not all(x is None or (isinstance(x, Real) and math.isfinite(x)) for x in ends):
        raise InputError(f"{name} must be two different numbers, not {ends!r}")
    if log and any(end is not None and end <= 0 for end in ends):
        raise InputError(f"{name} must be above 0 on a logarithmic axis, not {ends!r}")


class Look(Spec, frozen=True, kw_only=True):
    """What every kind of figure takes. So does `plot`, along with the kind's own fields.

    Attributes:
        width: In inches. A column is often 3.25.
        height: In inches. By default whatever the panels, title and legend need.
        title: Replaces the study's. An empty one leaves the room to a caption.
        xlim: The ends of each panel's horizontal axis. None leaves that end as it is.
        ylim: Likewise the vertical one.
    """

    width: float | None = None
    height: float | None = None
    title: str | None = None
    xlim: Ends | None = None
    ylim: Ends | None = None

    def __post_init__(self) -> None:
        for name in ("width", "height"):
            size = getattr(self, name)
            if size is not None and not (isinstance(size, Real) and 1 <= float(size) <= 50):
                raise InputError(f"{name} is in inches, from 1 to 50, not {size!r}")
        for name, log in (("xlim", "log_x"), ("ylim", "log")):
            if (ends := getattr(self, name)) is not None:
                _check_ends(name, ends, getattr(self, log, False))

    def swept(self) -> set[str]:
        """The settings that it needs several values of."""
        return set()

    def check(self, runs: xr.Dataset) -> None:
        for name in self.swept() - set(runs.fingerprint.dims):
            raise InputError(f"the figure needs several values of {name}; give them in settings")


class Curves(Look, frozen=True):
    """Learning curves: a line for each agent and each value of the swept settings.

    Attributes:
        variable: What to draw, or several, which get a panel each.
        against: `"episode"` or `"step"`. Steps by default if they were the budget.
        panels: A swept setting, or `"family"`, whose values get a panel each.
        log: Whether the vertical axis is logarithmic.
        log_x: Likewise the horizontal one.
        smooth: Each run is averaged over this many episodes first.
        single_runs: Draws the first 30 seeds' runs behind each mean, in place of its band.
    """

    variable: str | tuple[str, ...]
    against: Literal["episode", "step"] | None = None
    panels: str | None = None
    log: bool = False
    log_x: bool = False
    smooth: int = 1
    single_runs: bool = False

    def variables(self) -> set[str]:
        return {self.variable} if isinstance(self.variable, str) else set(self.variable)

    def swept(self) -> set[str]:
        return {self.panels} - {"family", "env"} if self.panels else set()


class Sensitivity(Look, frozen=True):
    """The score against one swept setting, whose values are shown times `scale`.

    `log`, `log_x` and `single_runs` are as in `Curves`. By default
    a wide range of values gets a logarithmic axis.

    Attributes:
        panels: `"agent"` or another swept setting, whose values get a panel each.
        best: Other swept settings, of which each point takes the best. That flatters it a little.
    """

    setting: str
    scale: float = 1
    log: bool = False
    log_x: bool | None = None
    single_runs: bool = False
    panels: str | None = None
    best: tuple[str, ...] = ()

    def swept(self) -> set[str]:
        return {self.setting, *self.best, *filter(None, [self.panels])}


class HeatMap(Look, frozen=True):
    """The score over two swept settings, with a panel for each agent and any other setting."""

    x: str
    y: str

    def swept(self) -> set[str]:
        return {self.x, self.y}


class Scoreboard(Look, frozen=True):
    """The score of each agent and setting, one to a row. It suits many agents."""

    log_x: bool = False


class _OfSuite(Look, frozen=True):
    def check(self, runs: xr.Dataset) -> None:
        if "env" not in runs.dims:
            raise InputError(f"{type(self).__name__} draws a suite; give several environments")


class Aggregates(_OfSuite, frozen=True):
    """A suite's statistics with their intervals: a panel for each, and a row for each agent."""


class Profiles(_OfSuite, frozen=True):
    """A suite's performance profiles: the share of runs above each normalised score."""


Figure = Curves | Sensitivity | HeatMap | Scoreboard | Aggregates | Profiles
