"""How long a study's runs last, and what is recorded of them."""

import dataclasses

from tdax.run.metrics import Metric

NO_LIMIT = 2**31 - 1


@dataclasses.dataclass(frozen=True)
class Recording:
    """What is recorded beside the episodes. Each choice makes a different program.

    `areas` takes the agent's measures at every step, `by_step` keeps records at fixed steps, and
    `evaluate` is the number of greedy episodes at each of those.
    """

    areas: bool = False
    by_step: bool = False
    evaluate: int = 0
    diagnostics: bool = False
    timed: bool = False
    keep_weights: bool = False
    whole_runs: bool = False  # One row for a whole run, in place of one for each episode.
    # A user's own, by name. Out of the repr, which is hashed, since their program is hashed too.
    metrics: tuple[tuple[str, Metric], ...] = dataclasses.field(default=(), repr=False)

    @property
    def pauses_at_records(self) -> bool:
        return bool(self.evaluate or self.metrics)

    @property
    def functions(self) -> list[str]:
        """The functions of a `Program` that it needs."""
        extra = {
            "evaluate": self.evaluate,
            "metrics": self.metrics,
            "diagnose": self.diagnostics,
            "weights": self.keep_weights,
        }
        return ["start", "advance", *(name for name, wanted in extra.items() if wanted)]


@dataclasses.dataclass(frozen=True)
class Protocol:
    """A run stops at `episodes` or `steps`, and is recorded `every` so many steps."""

    episodes: int = NO_LIMIT
    steps: int = NO_LIMIT
    every: int = NO_LIMIT
    recording: Recording = Recording()
