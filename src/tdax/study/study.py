"""Studies: what to run, what to draw and what is claimed."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import xarray as xr

from tdax.analysis.claims import Claim
from tdax.analysis.figures import Figure
from tdax.analysis.scores import Score
from tdax.core.errors import InputError, unknown
from tdax.study import source_lines
from tdax.study.grid import Agents
from tdax.study.prepared import Prepared

type Out = str | os.PathLike[str] | None


@dataclasses.dataclass(frozen=True)
class Study:
    """Agents on one problem, over seeds and a grid of settings.

    Attributes:
        env: A name, a `FiniteMDP`, a gymnax environment, an `(env, params)` pair or a `Problem`.
        agents: Names or instances, in a list or in a dict by label.
        name: The folder that `tdax run` writes. By default the name of the study's file.
        title: For the figure.
        seeds: A count, for seeds from 0, or a range.
        episodes: The length of a run: by default the paper's, or else 100.
        steps: A budget of environment steps, in place of `episodes` or beside it.
        every: Also records at steps 0, `every`, twice that and so on, along `step`.
        evaluate: Plays this many greedy episodes at each of those records.
        max_steps: Replaces the environment's time limit.
        settings: Values for every agent that has the setting and does not name it in its text.
            A list, or a dict by label, makes a grid.
        tune: A grid from which each agent first takes its best values, on `tune_seeds`.
        tune_seeds: Must not overlap `seeds`.
        score: One number for each run: by default the paper's, the mean RMSE or the mean return.
        figure: By default curves, a sensitivity plot or heat maps, to suit the grid.
        claims: Judged in `claims.csv`.
        diagnostics: Also records each agent's diagnostics after every episode.
        timed: Runs one at a time, and records the `seconds` of every episode.
        keep_weights: Also records the trained `weights`, for `greedy_policy`.
        lanes: Runs this many at once under `vmap`, even on a CPU.
        plain_xla: Compiles as plain `jax.jit` would, without tdax's CPU kernel. Slower.
    """

    env: Any
    agents: Agents
    _: dataclasses.KW_ONLY
    name: str = ""
    title: str = ""
    seeds: int | range = 10
    episodes: int | None = None
    steps: int | None = None
    every: int | None = None
    evaluate: int | None = None
    max_steps: int | None = None
    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    tune: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    tune_seeds: range = range(900_000, 900_020)
    score: Score | None = None
    figure: Figure | None = None
    claims: Sequence[Claim] = ()
    diagnostics: bool = False
    timed: bool = False
    keep_weights: bool = False
    lanes: int | None = None
    plain_xla: bool = False
    _place: str = dataclasses.field(
        default_factory=source_lines.current_place, repr=False, compare=False
    )

    def replace(self, **changes: Any) -> Study:
        """A copy with the given fields changed."""
        return dataclasses.replace(self, **changes)

    def run(self, out: Out = None, overwrite: bool = False) -> xr.Dataset:
        """Trains and gives the runs, with dimensions `agent`, swept settings, `seed`, `episode`.

        With a folder `out`, goes on from the runs and checkpoints that are stored there, stores
        new ones as it goes, and writes the tables and the figure. `overwrite` trains anew, and
        discards the results there.
        """
        return self.prepare(out, overwrite).run()

    def prepare(self, out: Out = None, overwrite: bool = False) -> Prepared:
        """Checks everything that can be checked without training."""
        with source_lines.defined_at(self._place):
            return Prepared(self, None if out is None else Path(out), overwrite)


def compare(
    env: Any, agents: Agents, *, out: Out = None, overwrite: bool = False, **options: Any
) -> xr.Dataset:
    """Runs `Study(env, agents, **options)` and gives its dataset. See `Study`."""
    for name in options.keys() - (fields := {field.name for field in dataclasses.fields(Study)}):
        raise InputError(
            f"{unknown('option', name, sorted(fields))} (agents' settings go in settings=)"
        )
    return Study(env, agents, **options).run(out, overwrite)
