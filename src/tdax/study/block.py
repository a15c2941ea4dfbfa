"""Some runs of one program, from their start or their checkpoints to their results."""

import time

import jax
import numpy as np

from tdax.core.flow import PyTree
from tdax.core.names import BY_STEP, dims_of
from tdax.run import packing
from tdax.run.executor import Stop
from tdax.run.loop import DIVERGED
from tdax.run.program import Device, Numbers, Program, bytes_of
from tdax.run.protocol import Protocol
from tdax.run.rows import Columns, Rows, stacked
from tdax.study.checkpoints import RUN, SECONDS, STATE, Place


class Block:
    """`seeds` and `numbers` have a row for each run. `stored` has any checkpoint of each."""

    def __init__(
        self,
        program: Program,
        protocol: Protocol,
        device: Device,
        seeds: np.ndarray,
        numbers: Numbers,
        stored: list[Columns | None],
    ) -> None:
        self._protocol, self._recording, self._count = protocol, protocol.recording, len(seeds)
        self._call = {name: program.compiled(name, device) for name in program.functions}
        self._width, lanes = program.width, np.resize(np.arange(len(seeds)), program.width)
        self._numbers = [values[lanes] for values in numbers]
        self._runs = self._start(seeds[lanes])
        self._episode_rows, self._step_rows = Rows("steps"), Rows(f"episodes{BY_STEP}")
        self._pending = np.zeros(len(seeds))  # The seconds of each episode under way.
        self._problem = program.problem
        self._outcome: dict[str, jax.Array] = {}
        if any(stored):
            self._restore(stored)
        self._look()

    def _start(self, seeds: np.ndarray) -> PyTree:
        return self._call["start"](seeds, self._numbers)

    def _advance(self, stop: Stop) -> tuple[Columns, Columns]:
        """Takes the runs to `stop`. Gives their new rows for episodes, and for records."""
        (self._runs, episodes, records, self._outcome), _ = self._call["advance"](
            self._runs, self._numbers, stop
        )
        return episodes, records

    def _evaluate(self, due: np.ndarray) -> Columns:
        (self._runs, returns), _ = self._call["evaluate"](self._runs, self._numbers, due)
        return jax.tree.map(self._host, returns)

    def close(self) -> None:
        """Lets go of whatever the runs hold on the host."""

    def _restore(self, stored: list[Columns | None]) -> None:
        states = packing.pack(self._runs)
        for run, own in enumerate(stored):
            if own:
                states[run], self._pending[run] = own[RUN], own[SECONDS]
        self._runs = packing.unpack(states, self._runs)
        names = next(filter(None, stored)).keys() - set(STATE)
        for rows, dim in ((self._episode_rows, "episode"), (self._step_rows, "step")):
            if along := [name for name in names if dims_of(name, 1) == (dim,)]:
                rows.add({n: stacked([own[n] if own else None for own in stored]) for n in along})

    def _host(self, array: jax.Array) -> np.ndarray:
        """A copy, since a view would keep the spare lanes' memory, and keep XLA from reusing it."""
        return np.asarray(array)[: self._count].copy()

    def _look(self) -> None:
        runs = self._runs
        self._length, self._episodes = self._host(runs.episode.steps), self._host(runs.episodes)
        self.steps = self._host(runs.earlier_steps).astype(np.int64) + self._length
        self._diverged = self._host(runs.status) == DIVERGED
        if self._diverged.any() and self._problem.may_leave_its_space:
            last = jax.tree.map(lambda x: self._host(x)[self._diverged], runs.obs)
            self._problem.refuse_outside(last)

    def _over(self) -> np.ndarray:
        protocol = self._protocol
        return (
            self._diverged | (self.steps >= protocol.steps) | (self._episodes >= protocol.episodes)
        )

    @property
    def finished(self) -> bool:
        return bool(self._outcome) and bool(self._over().all())

    def progress(self) -> float:
        """How many runs' worth is done. An episode under way counts by its share of the limit."""
        episodes = (
            self._episodes + self._length / self._problem.max_steps
        ) / self._protocol.episodes
        return np.maximum.reduce([episodes, self.steps / self._protocol.steps, self._over()]).sum()

    def advance(self, steps: int) -> None:
        """Takes each run at most `steps` on."""
        began, before = time.perf_counter(), self._episodes
        episodes, records = self._advance(self._stop(steps))
        self._look()
        self._pending += time.perf_counter() - began
        if episodes:
            piece = self._used(episodes, self._episode_rows)
            if piece["steps"].size or not self._episode_rows:
                self._episode_rows.add(piece | self._between_episodes(piece["steps"]))
        self._pending[self._episodes > before] = 0
        if records:
            piece = self._used(records, self._step_rows)
            if (marker := piece[self._step_rows.marker]).size:
                self._step_rows.add(piece | self._at_the_record(marker))

    def _stop(self, steps: int) -> Stop:
        protocol, recording = self._protocol, self._recording
        last_step, last_episode = np.minimum(self.steps + steps, protocol.steps), protocol.episodes
        if recording.pauses_at_records:
            recorded, every = self._host(self._runs.stretch.after_a_record), protocol.every
            last_step = np.minimum(last_step, recorded * (self.steps // every + 1) * every)
        if recording.diagnostics or recording.timed:
            last_episode = np.minimum(self._episodes + 1, last_episode)
        stop = np.zeros((3, self._width), np.int32)  # Spare lanes get no steps.
        stop[0, : self._count], stop[1, : self._count], stop[2] = (
            last_step,
            last_episode,
            protocol.every,
        )
        return Stop(*stop)

    def _used(self, table: Columns, rows: Rows) -> Columns:
        columns = {name: np.asarray(x)[: self._count] for name, x in table.items()}
        used = np.flatnonzero(~np.isnan(columns[rows.marker]).all(0)).max(initial=-1) + 1
        return {name: values[:, :used].copy() for name, values in columns.items()}

    def _between_episodes(self, marker: np.ndarray) -> Columns:
        values = {"seconds": self._pending.astype(np.float32)} if self._recording.timed else {}
        if self._recording.diagnostics:
            values |= jax.tree.map(self._host, self._call["diagnose"](self._runs, self._numbers))
        return _beside(marker, values)

    def _at_the_record(self, marker: np.ndarray) -> Columns:
        values: Columns = {}
        if self._recording.evaluate:
            due = np.zeros(self._width, bool)
            due[: self._count] = ~np.isnan(marker).all(1)
            values |= self._evaluate(due)
        if self._recording.metrics:
            values |= jax.tree.map(self._host, self._call["metrics"](self._runs, self._numbers))
        return _beside(marker, values)

    def rows(self) -> Columns:
        return self._episode_rows.whole() | self._step_rows.whole()

    def places(self) -> list[Place]:
        columns = self.steps, self._episodes + (self._length > 0), self._over()
        return [Place(*own) for own in zip(*(x.tolist() for x in columns), strict=True)]

    def checkpoint_bytes(self) -> int:
        return bytes_of(self._runs) * self._count // self._width + bytes_of(self.rows())

    def checkpoint(self) -> Columns:
        state = packing.pack(self._runs)[: self._count]
        return self.rows() | {RUN: state, SECONDS: self._pending}

    def results(self) -> Columns:
        variables = self.rows() | jax.tree.map(self._host, self._outcome)
        if self._recording.keep_weights:
            variables["weights"] = self._host(self._call["weights"](self._runs, self._numbers))
        return variables


def _beside(marker: np.ndarray, values: Columns) -> Columns:
    """Each run's one value, in the one row of a piece that the run has."""
    has_row = ~np.isnan(marker)
    return {
        name: np.where(has_row[..., *[None] * (x.ndim - 1)], x[:, None], np.nan)
        for name, x in values.items()
    }
