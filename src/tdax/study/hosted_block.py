"""A block whose runs each have a Gymnasium environment, and step together."""

import contextlib
import warnings
from collections.abc import Callable
from functools import partial

import jax
import numpy as np

from tdax.core.errors import describe
from tdax.core.flow import PyTree
from tdax.core.names import GREEDY_RETURN
from tdax.envs.hosted import Copy
from tdax.run.executor import Stop
from tdax.run.hosted import CRASHED, HEAD, Waiting
from tdax.run.hosted_program import HostedProgram
from tdax.run.program import Device, Numbers
from tdax.run.protocol import Protocol
from tdax.run.rows import Columns
from tdax.study import signatures
from tdax.study.block import Block
from tdax.study.checkpoints import PICKLE, PICKLE_BYTES, Place


class HostedBlock(Block):
    """A run whose environment raises has `crashed`. It stops, and the others go on."""

    def __init__(
        self,
        program: HostedProgram,
        protocol: Protocol,
        device: Device,
        seeds: np.ndarray,
        numbers: Numbers,
        stored: list[Columns | None],
    ) -> None:
        self._hosted, self._device, self._seeds = program, device, seeds.tolist()
        size, kind = program.problem.obs_size, jax.dtypes.canonicalize_dtype(float)
        self._news = np.zeros((program.width, HEAD + 2 * size), kind)
        self._next, self._first = self._news[:, HEAD:-size], self._news[:, -size:]
        self._copies: dict[int, Copy] = {}
        self._errors: dict[int, Exception] = {}
        stored = [self._open(run, own) for run, own in enumerate(stored or [None] * len(seeds))]
        super().__init__(program, protocol, device, seeds, numbers, stored)
        self._numbers = jax.device_put(self._numbers, device)

    def _open(self, run: int, stored: Columns | None) -> Columns | None:
        """Makes the run's environment. Gives what else is stored of it, if it can go on."""
        signed = stored[PICKLE][: stored[PICKLE_BYTES]].tobytes() if stored else b""
        pickled = signatures.verified(signed)
        if signed and pickled is None:
            warnings.warn(
                "a stored environment was not written from this account, and loading it could "
                "run any code, so its run starts anew",
                stacklevel=1,
            )

        def make() -> None:
            self._copies[run] = Copy(self._hosted.problem, pickled)
            if pickled is None:
                self._copies[run].reset(self._first[run], self._seeds[run])

        self._attempt(run, make)
        return stored if pickled else None

    def _attempt(self, run: int, work: Callable[[], object]) -> None:
        try:
            work()
        except Exception as error:
            self._crash(run, error)

    def _crash(self, run: int, error: Exception) -> None:
        self._errors[run], self._news[run, CRASHED] = error, 1

    @property
    def _crashed(self) -> np.ndarray:
        return self._news[: self._count, CRASHED] > 0

    def _over(self) -> np.ndarray:
        return super()._over() | self._crashed

    def _start(self, seeds: np.ndarray) -> PyTree:
        return self._call["start"](seeds, self._numbers, self._first.copy())

    def _advance(self, stop: Stop) -> tuple[Columns, Columns]:
        def blank(like: jax.ShapeDtypeStruct) -> np.ndarray:
            return np.zeros((self._width, *like.shape), like.dtype)

        idle = jax.tree.map(blank, self._hosted.choice), np.zeros(self._width, bool)
        (choice, acting), stop = jax.device_put((idle, stop), self._device)
        waiting, turn, tables = Waiting(self._runs, choice, acting), self._call["advance"], []
        while True:
            (waiting, table), _ = turn(waiting, self._numbers, stop, self._news)
            tables.append(np.array(table))
            if not self._step(tables[-1][: self._count, 0].tolist()):
                break
        self._runs = waiting.run
        self._outcome = self._call["outcome"](self._runs, self._numbers)
        columns = iter(np.stack(tables, -1).swapaxes(0, 1)[1:])
        episodes, records = (
            {name: next(columns) for name in names} for names in self._hosted.columns(self._device)
        )
        return episodes, records

    def _step(self, actions: list[float]) -> bool:
        """Steps each run that has an action, and says whether any had."""
        acting = [(run, int(action)) for run, action in enumerate(actions) if action >= 0]
        for run, action in acting:
            copy = self._copies[run]
            try:
                _, terminated, truncated = head = copy.step(self._next[run], action)
                self._news[run, :CRASHED] = head
                if terminated or truncated:
                    copy.reset(self._first[run])
            except Exception as error:
                self._crash(run, error)
        return bool(acting)

    def _evaluate(self, due: np.ndarray) -> Columns:
        """Each run's greedy episodes follow one another, in a copy of its environment."""
        problem, episodes = self._hosted.problem, self._recording.evaluate
        rows, copies = np.zeros_like(self._next), dict[int, Copy]()
        totals, left = np.zeros(self._count), np.full(self._count, episodes)

        def begin(run: int) -> None:
            # A copy of the run's own keeps what its wrappers have learned, such as running means.
            copies[run] = Copy(problem, self._pickled(run))
            seed = np.random.SeedSequence([self._seeds[run], self.steps[run], 1]).generate_state(1)
            copies[run].reset(rows[run], int(seed[0]))

        def play(run: int, action: int) -> None:
            reward, terminated, truncated = copies[run].step(rows[run], action)
            totals[run] += reward
            if terminated or truncated:
                left[run] -= 1
                copies[run].reset(rows[run])

        playing, time = np.flatnonzero(due[: self._count] & ~self._crashed).tolist(), 0
        for run in playing:
            self._attempt(run, partial(begin, run))
        while playing := [run for run in playing if left[run] and run not in self._errors]:
            times = np.full(self._width, time := time + 1, np.int32)
            actions = self._call["evaluate"](self._runs, self._numbers, rows, times).tolist()
            for run in playing:
                self._attempt(run, partial(play, run, actions[run]))
        for run, copy in copies.items():
            self._attempt(run, copy.env.close)
        return {GREEDY_RETURN: np.where(left, np.nan, totals / episodes).astype(rows.dtype)}

    def _pickled(self, run: int) -> bytes:
        """Empty if the run cannot go on from a pickle."""
        if self._hosted.problem.trial.resumable and run not in self._errors:
            with contextlib.suppress(Exception):  # It may have opened a file since its trial.
                return self._copies[run].pickled()
        return b""

    def places(self) -> list[Place]:
        """A crashed run is placed before its start, so that its last sound checkpoint stays."""
        places = enumerate(super().places())
        return [Place(-1, 0, True) if run in self._errors else place for run, place in places]

    def checkpoint_bytes(self) -> int:
        return super().checkpoint_bytes() + self._count * len(self._pickled(0))

    def checkpoint(self) -> Columns:
        signed = [signatures.signed(self._pickled(run)) for run in range(self._count)]
        lengths = np.array(list(map(len, signed)))
        padded = b"".join(each.ljust(lengths.max()) for each in signed)
        pickles = np.frombuffer(padded, np.uint8).reshape(self._count, lengths.max())
        return super().checkpoint() | {PICKLE: pickles, PICKLE_BYTES: lengths}

    def results(self) -> Columns:
        for run, error in self._errors.items():
            warnings.warn(
                f"{self._hosted.problem.name} raised {describe(error)}, on seed {self._seeds[run]} "
                f"after {self.steps[run]:,} steps; that run counts as failed until it is run again",
                stacklevel=1,
            )
        results = super().results()
        return results | {"crashed": self._crashed, "diverged": results["diverged"] | self._crashed}

    def close(self) -> None:
        for run, copy in self._copies.items():
            self._attempt(run, copy.env.close)
