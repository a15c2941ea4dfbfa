"""The kinds of figure, as data that is stored with the runs."""

from typing import Literal

from tdax.analysis.scores import Spec


class Curves(Spec, frozen=True):
    """Learning curves: a line for each agent and each value of the swept settings.

    Attributes:
        variable: What to draw, or several, which get a panel each.
        against: `"episode"` or `"step"`. Steps by default if they were the budget.
        panels: A swept setting, or `"family"`, whose values get a panel each.
        log: Whether the vertical axis is logarithmic.
        log_x: Likewise the horizontal one.
        smooth: Each run is averaged over this many episodes first.
    """

    variable: str | tuple[str, ...]
    against: Literal["episode", "step"] | None = None
    panels: str | None = None
    log: bool = False
    log_x: bool = False
    smooth: int = 1

    def variables(self) -> set[str]:
        return {self.variable} if isinstance(self.variable, str) else set(self.variable)

    def swept(self) -> set[str]:
        return {self.panels} - {"family"} if self.panels else set()


class Sensitivity(Spec, frozen=True):
    """The score against one swept setting, whose values are shown times `scale`."""

    setting: str
    scale: float = 1
    log: bool = False

    def swept(self) -> set[str]:
        return {self.setting}


class HeatMap(Spec, frozen=True):
    """The score over two swept settings, with a panel for each agent and any other setting."""

    x: str
    y: str

    def swept(self) -> set[str]:
        return {self.x, self.y}


class Scoreboard(Spec, frozen=True):
    """The score of each agent and setting, one to a row. It suits many agents."""

    def swept(self) -> set[str]:
        return set()


Figure = Curves | Sensitivity | HeatMap | Scoreboard
