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
from tdax.run.metrics import Metric
from tdax.study import source_lines
from tdax.study.grid import Agents
from tdax.study.prepared import Prepared

type Out = str | os.PathLike[str] | None


@dataclasses.dataclass(frozen=True)
class Study:
    """Agents on one problem or a suite, over seeds and a grid of settings.

    Attributes:
        env: Anything that `make_problem` takes. Several, in a list or a dict by label, are a suite.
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
            A list, or a dict by label, makes a grid. `env.NAME` is a parameter of the environment,
            and a value such as `"0.5*alpha"` follows that other setting.
        tune: A grid from which each agent first takes its best values, on `tune_seeds`.
        tune_seeds: Must not overlap `seeds`.
        tune_score: What tuning goes by, if not `score`.
        tune_each: Tunes for each problem of a suite, in place of one setting for them all.
        untuned: The labels of any agents that `tune` leaves as they are.
        metrics: A `Metric` for each name, to record at every record by step.
        score: One number for each run: by default the paper's, the mean RMSE or the mean return.
        anchors: For each problem of a suite, the scores that count as 0 and 1. By default they are
            the worst and the best of any run there.
        figure: By default curves, a sensitivity plot or heat maps, to suit the grid.
        claims: Judged in `claims.csv`.
        whole_runs: Under `steps`, keeps one row for each run as if it were one episode: its total
            return, its means over steps and its last errors. It suits large sweeps.
        diagnostics: Also records each agent's diagnostics after every episode.
        timed: Runs one at a time, and records the `seconds` of every episode.
        keep_weights: Also records the trained `weights`, for `greedy_policy`.
        tensorboard: Writes curves into the folder's `tensorboard/` as the runs train.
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
    tune_score: Score | None = None
    tune_each: bool = False
    untuned: Sequence[str] = ()
    metrics: Mapping[str, Metric] = dataclasses.field(default_factory=dict)
    score: Score | None = None
    anchors: Mapping[str, tuple[float, float]] = dataclasses.field(default_factory=dict)
    figure: Figure | None = None
    claims: Sequence[Claim] = ()
    whole_runs: bool = False
    diagnostics: bool = False
    timed: bool = False
    keep_weights: bool = False
    tensorboard: bool = False
    lanes: int | None = None
    plain_xla: bool = False
    _place: str = dataclasses.field(
        default_factory=source_lines.current_place, repr=False, compare=False
    )

    def replace(self, **changes: Any) -> Study:
        """A copy with the given fields changed."""
        return dataclasses.replace(self, **changes)

    def run(self, out: Out = None, overwrite: bool = False) -> xr.Dataset:
        """Trains and gives the runs, along `agent`, `env`, swept settings, `seed`, `episode`.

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
