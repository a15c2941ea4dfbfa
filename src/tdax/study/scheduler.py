"""Trains jobs block by block, and stores results and checkpoints as it goes."""

import concurrent.futures
import contextlib
import itertools
import sys
import threading
import time
from collections.abc import Callable, Mapping

import jax
import numpy as np
from rich import progress
from rich.console import Console

from tdax.run.cache import disk_cache
from tdax.run.hosted_program import HostedProgram
from tdax.run.program import Device, Program
from tdax.run.protocol import Protocol
from tdax.study import crowds
from tdax.study.block import Block
from tdax.study.checkpoints import Name, Place
from tdax.study.folder import Folder
from tdax.study.hosted_block import HostedBlock
from tdax.study.jobs import Finished, Job
from tdax.study.tensorboard import Board, watching
from tdax.study.workers import Queue, blocks, devices_for

_STORE_SECONDS, _CHECKPOINT_SECONDS = 1.0, 30.0


def train(
    seeds: Mapping[Job, np.ndarray],
    protocol: Protocol,
    folder: Folder | None,
    title: str,
    board: Board | None,
) -> list[Finished]:
    """Trains each job's seeds. However it ends, `folder` gets what has been done."""
    return _Training(seeds, protocol, folder, title, board).run()


class _Training:
    def __init__(
        self,
        seeds: Mapping[Job, np.ndarray],
        protocol: Protocol,
        folder: Folder | None,
        title: str,
        board: Board | None,
    ) -> None:
        self._protocol, self._folder, self._board = protocol, folder, board
        self._checkpoints = folder.checkpoints if folder else None
        self._devices = devices_for(seeds, protocol.recording.timed)
        by_program: dict[Program, dict[Job, np.ndarray]] = {}
        for job, wanted in seeds.items():
            if len(wanted) and not job.program.layout.crowd:
                by_program.setdefault(job.program, {})[job] = wanted
        self._queues = [Queue(*each, len(self._devices)) for each in by_program.items()]
        self._groups = iter(groups := crowds.groups(seeds))
        programs = [*by_program, *dict.fromkeys(group.jobs[0].program for group in groups)]
        self._uncompiled, self._stop = iter(programs), threading.Event()
        self._finished, self._stored, self._resumed = list[Finished](), 0, False
        self._outgrown: list[tuple[list[Name], list[Place]]] = []
        console = Console(stderr=True)
        self._bar = progress.Progress(
            *progress.Progress.get_default_columns(),
            "left",
            console=console,
            transient=True,
            disable=not console.is_terminal,
        )
        total = sum(map(len, seeds.values()))
        self._task = self._bar.add_task(title.replace("[", "\\["), total=total)

    def run(self) -> list[Finished]:
        workers, x64 = len(self._devices), jax.config.read("jax_enable_x64")
        with disk_cache(), self._bar, concurrent.futures.ThreadPoolExecutor(workers) as pool:
            running = {pool.submit(self._work, worker, x64) for worker in range(workers)}
            try:
                while running:
                    done, running = concurrent.futures.wait(
                        running, _STORE_SECONDS, "FIRST_EXCEPTION"
                    )
                    for future in done:
                        future.result()
                    self._store(last=not running)
            finally:
                self._stop.set()
                pool.shutdown()
                self._store(last=True)
        return self._finished

    def _store(self, last: bool) -> None:
        if self._folder is None:
            return
        outgrown = [self._outgrown.pop() for _ in range(len(self._outgrown))]
        fresh = self._finished[self._stored :]
        self._stored += len(fresh)
        self._folder.add(fresh, last)
        for runs in outgrown:  # A checkpoint goes only once the run's results are safe.
            self._folder.flush()
            self._folder.checkpoints.drop_earlier(*runs)

    def _work(self, worker: int, x64: bool) -> None:
        device, recording, queues = self._devices[worker], self._protocol.recording, self._queues
        with jax.enable_x64(x64):
            # Workers that came to a program together would all wait for one to compile it.
            for program in itertools.takewhile(lambda _: not self._stop.is_set(), self._uncompiled):
                for name in program.functions:
                    program.compiled(name, device)
            for group in itertools.takewhile(lambda _: not self._stop.is_set(), self._groups):
                self._finished.extend(group.train(self._protocol.steps, device, self._note_runs))
            for queue, places in blocks(queues[worker:] + queues[:worker], recording):
                if self._stop.is_set():
                    return
                self._train(queue, places, device)

    def _note_runs(self, count: int) -> bool:
        self._bar.advance(self._task, count)
        return not self._stop.is_set()

    def _train(self, queue: Queue, places: np.ndarray, device: Device) -> None:
        checkpoints = self._checkpoints if queue.reusable else None
        runs = queue.runs(places) if checkpoints or self._board else []
        names = [(job.lineage, seed) for job, seed in runs] if checkpoints else []
        stored = [checkpoints.load(name, self._protocol) for name in names] if checkpoints else []
        if any(stored) and not self._resumed:
            self._resumed = True
            print("going on from checkpoints", file=sys.stderr)
        given = self._protocol, device, queue.seeds[places], queue.numbers(places), stored
        program = queue.program
        block = (
            HostedBlock(program, *given)
            if isinstance(program, HostedProgram)
            else Block(program, *given)
        )
        watched = [(job.fingerprint, seed) for job, seed in runs]
        with contextlib.closing(block), watching(self._board, watched, block.rows) as show:
            self._finish(block, queue, places, names, show)

    def _finish(
        self,
        block: Block,
        queue: Queue,
        places: np.ndarray,
        names: list[Name],
        show: Callable[[], None],
    ) -> None:
        checkpoints = self._checkpoints if names else None
        began = saved = time.perf_counter()
        # What a checkpoint holds is taken off the total, or it would pass for speed.
        shown = block.progress()
        self._bar.update(self._task, total=(self._bar.tasks[0].total or 0) - shown)
        while not block.finished:
            called, before = time.perf_counter(), block.steps
            block.advance(queue.pace.steps(len(places)))
            now, done = time.perf_counter(), block.progress()
            queue.pace.note(len(places), int((block.steps - before).max()), now - called)
            self._bar.advance(self._task, done - shown)
            shown, stopping = done, self._stop.is_set()
            if block.finished:
                break
            show()
            if checkpoints and (stopping or now - saved >= _CHECKPOINT_SECONDS):
                checkpoints.save(names, block.places(), block.checkpoint())
                saved = now
            if stopping:
                return
        seconds = time.perf_counter() - began
        self._finished.extend(queue.finish(places, block.results(), seconds))
        if checkpoints and checkpoints.worth_keeping(names, block.checkpoint_bytes(), seconds):
            checkpoints.save(names, block.places(), block.checkpoint())
        elif saved > began:
            self._outgrown.append((names, block.places()))
