"""The threads that keep every core or device busy, and the queues that they take runs from."""

import itertools
import math
import threading
import weakref
from collections.abc import Collection, Iterator, Mapping

import jax
import numpy as np
import psutil

from tdax.agents.linear import LinearAgent
from tdax.run.layout import STRIDE
from tdax.run.program import ROOM, Device, Program, numbers_of
from tdax.run.protocol import Recording
from tdax.run.rows import Columns
from tdax.study.jobs import Finished, Job

_CALL_SECONDS = 0.5  # Ctrl-C cannot stop a compiled loop, so each call is kept short.
_BLOCK_SECONDS = 0.1
_LEAST_SECONDS = 0.01  # A shorter block spends much of its time on the call.
_FIRST_STEPS, _GROWTH = 128, 16


def worker_devices(timed: bool = False) -> list[Device]:
    """The device of each worker thread. XLA gives a loop only one core."""
    devices = jax.local_devices()
    if timed:
        return devices[:1]
    if devices[0].platform != "cpu":
        return devices
    process = psutil.Process()
    cores = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count()
    # Each call wakes a thread of XLA's, often on a busy core. Spare workers fill the idle one.
    workers = 2 * cores if cores and cores > 1 else 1
    return list(itertools.islice(itertools.cycle(devices), max(workers, len(devices))))


def devices_for(jobs: Collection[Job], timed: bool) -> list[Device]:
    """The workers' devices. Threads that step Python environments spend time passing its lock."""
    devices, hosted = worker_devices(timed), [job for job in jobs if job.agent.problem.hosted]
    if not hosted or devices[0].platform != "cpu":
        return devices
    only_python = sum(isinstance(job.agent, LinearAgent) for job in hosted) == len(jobs)
    return devices[: 1 if only_python else max(1, len(devices) // 2)]


class Pace:
    """How many steps make a call of the right length, for a block of so many runs."""

    def __init__(self, program: Program) -> None:
        self._lanes, self._steps_a_call, self._most = program.layout.lanes, math.inf, _FIRST_STEPS
        # Lanes pay for whole strides and a shared end, so a shorter call would be no quicker.
        self._least = ROOM * STRIDE if program.layout.batched and not program.problem.hosted else 1

    def steps(self, runs: int) -> int:
        fitting = self._steps_a_call / math.ceil(runs / self._lanes)
        return max(self._least, int(min(fitting, self._most)))

    def note(self, runs: int, steps: int, seconds: float) -> None:
        """A call may be only so much longer than any before, since steps may become slower."""
        if steps:
            self._steps_a_call = steps * math.ceil(runs / self._lanes) * _CALL_SECONDS / seconds
            self._most = max(self._most, _GROWTH * steps)


_paces = weakref.WeakKeyDictionary[Program, Pace]()


class Queue:
    """The runs that wait for one program, and how fast its runs have been going."""

    def __init__(self, program: Program, seeds: Mapping[Job, np.ndarray], workers: int) -> None:
        self.program, self._jobs, self._workers = program, list(seeds), workers
        self._job = np.repeat(np.arange(len(seeds)), [len(each) for each in seeds.values()])
        self.seeds = np.concatenate(list(seeds.values())).astype(np.int32)
        self._numbers = [np.stack(n) for n in zip(*(job.numbers for job in seeds), strict=True)]
        self.reusable = all(job.reusable for job in self._jobs)
        self._run_seconds, self.pace = math.inf, _paces.setdefault(program, Pace(program))
        self._taken, self._lock, self._paced = 0, threading.Lock(), threading.Event()

    def take(self, recording: Recording) -> np.ndarray:
        """The places of the next block. Slow runs go one at a time, to keep all cores busy."""
        with self._lock:
            left, lanes = len(self.seeds) - self._taken, self.program.layout.lanes
            if self._taken and left:  # A quick first block tells how large the others should be.
                self._paced.wait(_LEAST_SECONDS / 2)
                self._paced.set()
            count = min(1 + int(_BLOCK_SECONDS / self._run_seconds), -(-left // self._workers))
            count = max(count, int(_LEAST_SECONDS / self._run_seconds))
            if recording.diagnostics or recording.pauses_at_records:  # Many calls, so few blocks.
                count = -(-len(self.seeds) // self._workers)
            self._taken += (count := min(-(-count // lanes) * lanes, self.program.width, left))
            return np.arange(self._taken - count, self._taken)

    def numbers(self, places: np.ndarray) -> list[np.ndarray]:
        if self._jobs[0].agent.draws_with:
            each = [numbers_of(job.agent.for_seed(seed)) for job, seed in self.runs(places)]
            return [np.stack(column) for column in zip(*each, strict=True)]
        return [table[self._job[places]] for table in self._numbers]

    def runs(self, places: np.ndarray) -> list[tuple[Job, int]]:
        jobs = (self._jobs[job] for job in self._job[places].tolist())
        return list(zip(jobs, self.seeds[places].tolist(), strict=True))

    def finish(self, places: np.ndarray, variables: Columns, seconds: float) -> list[Finished]:
        """A block's results, job by job."""
        self._run_seconds = seconds / len(places)
        self._paced.set()
        jobs, seeds = self._job[places], self.seeds[places]
        spans = {job: slice(*np.searchsorted(jobs, [job, job + 1])) for job in np.unique(jobs)}
        return [
            Finished(
                self._jobs[job].fingerprint, seeds[at], {n: v[at] for n, v in variables.items()}
            )
            for job, at in spans.items()
        ]


def blocks(queues: list[Queue], recording: Recording) -> Iterator[tuple[Queue, np.ndarray]]:
    """A worker's blocks. Timed runs go seed by seed, so a machine's drift falls on all alike."""
    if recording.timed:
        runs = [(queue, np.array([at])) for queue in queues for at in range(len(queue.seeds))]
        yield from sorted(runs, key=lambda run: run[0].seeds[run[1][0]])
        return
    for queue in queues:
        while len(places := queue.take(recording)):
            yield queue, places
