"""A results folder: finished work as it comes, and no loss of what was there."""

import contextlib
import functools
import io
import itertools
import sys
import tempfile
import time
import uuid
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path

import filelock
import numpy as np
import xarray as xr

from tdax.core import files, ownership
from tdax.core.errors import InputError
from tdax.study.checkpoints import DAMAGED, Checkpoints
from tdax.study.dataset import take_apart
from tdax.study.jobs import Finished

_ABANDONED_SECONDS = 3600
# Results that come faster than this cost little more to train again than to write.
_BYTES_A_SECOND, _LONGEST_WAIT = 10**7, 25


class Folder:
    """Runs wait in `.parts/`, named by their job's fingerprint, until `runs.nc` holds them.

    `batch` starts the names of the parts that one command writes, on however many hosts.
    """

    def __init__(self, path: Path, overwrite: bool = False, batch: str = "") -> None:
        self.path, self._parts, self._overwrite = path, path / ownership.PARTS, overwrite
        self._batch = batch or uuid.uuid4().hex
        self._old: xr.Dataset | None = None
        self._contents: dict[Path, list[Finished]] = {}
        self._waiting: list[Finished] = []
        self._flushed = time.monotonic()
        ownership.adopt(path)
        try:
            self._parts.mkdir(exist_ok=True)
            tempfile.TemporaryFile(dir=path).close()
        except OSError as error:
            raise InputError(
                f"cannot write to {path}: {error.strerror}; choose another folder"
            ) from None

    @functools.cached_property
    def checkpoints(self) -> Checkpoints:
        found = Checkpoints(self._parts / "checkpoints")
        if self._overwrite:
            found.drop_all()
        return found

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps other processes out, and stores the waiting runs however the block ends."""
        lock = filelock.FileLock(self._parts / "lock")
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            print(f"waiting for another process to finish with {self.path}", file=sys.stderr)
            lock.acquire()
        try:
            yield
        finally:
            try:
                self.flush()
            finally:
                lock.release()

    def claim(self, identity: str) -> None:
        """Refuses a folder that holds a user's files, or a study other than `identity`."""
        ownership.refuse_foreign(*(self.path / name for name in ownership.REPORT))
        if (runs := self.path / files.RUNS).exists():
            try:
                self._old = files.load(self.path)
            except InputError:
                ownership.refuse_foreign(runs)
                if not self._overwrite:
                    raise
        ours = self._old is not None and self._old.attrs.get("identity") == identity
        held = [name for name in (files.RUNS, *ownership.REPORT) if (self.path / name).exists()]
        if held and not ours and not self._overwrite:
            raise InputError(
                f"{self.path} holds {held[0]} of a different study; "
                "choose another folder, or pass --overwrite to replace it"
            )

    def finished(self, stale: Collection[str] = ()) -> list[Finished]:
        """Every run that is stored here, but of the `stale` fingerprints only this batch's."""
        self._contents |= read_parts(self._parts)
        whole = [] if self._old is None else list(take_apart(self._old))
        return [each for each in whole if each.fingerprint not in stale] + [
            each
            for part, held in self._contents.items()
            for each in held
            if each.fingerprint not in stale or part.name.startswith(self._batch)
        ]

    def add(self, finished: list[Finished], last: bool) -> None:
        """Stores runs as a part. The `last` ones wait, since `runs.nc` should soon hold them."""
        self._waiting += finished
        waited = time.monotonic() - self._flushed
        size = sum(values.nbytes for each in self._waiting for values in each.variables.values())
        if size and not last and (size <= waited * _BYTES_A_SECOND or waited >= _LONGEST_WAIT):
            self.flush()

    def flush(self) -> None:
        finished, self._waiting = self._waiting, []
        if not finished:
            return
        by_job = defaultdict(list)
        for each in finished:
            shapes = tuple(values.shape[1:] for _, values in sorted(each.variables.items()))
            by_job[each.fingerprint, shapes].append(each)
        arrays = {}
        for number, ((fingerprint, _), held) in enumerate(by_job.items()):
            columns = [each.variables | {"seed": each.seeds} for each in held]
            for name in columns[0]:
                arrays[f"{number}/{fingerprint}/{name}"] = np.concatenate(
                    [c[name] for c in columns]
                )
        np.savez(content := io.BytesIO(), allow_pickle=False, **arrays)
        part = self._parts / f"{self._batch}-{uuid.uuid4().hex}.npz"
        files.write_atomically(part, content.getbuffer())
        self._contents[part], self._flushed = finished, time.monotonic()

    def save(self, runs: xr.Dataset, stale: Collection[str] = ()) -> None:
        """Writes `runs.nc`. Older runs that it would not hold are first kept under `previous/`."""
        fingerprints, seeds = set(runs.fingerprint.values.flat), runs.seed.values

        def covered(each: Finished) -> bool:
            return each.fingerprint in fingerprints and bool(np.isin(each.seeds, seeds).all())

        old = [] if self._old is None or self._overwrite else take_apart(self._old)
        if any(each.fingerprint in stale or not covered(each) for each in old):
            places = (self.path / "previous" / str(number) for number in itertools.count(1))
            place = next(place for place in places if not (place / files.RUNS).exists())
            place.mkdir(parents=True, exist_ok=True)
            files.write_atomically(place / files.RUNS, (self.path / files.RUNS).read_bytes())
            print(f"the earlier runs are kept in {place}", file=sys.stderr)
        ownership.mark(self.path / files.RUNS)
        files.save(runs, self.path)
        self._waiting = []
        for part, held in self._contents.items():
            if all(map(covered, held)):
                part.unlink(missing_ok=True)
        # A killed process leaves these. A recent one may belong to a process that is writing.
        for partial in (*self.path.glob(files.PARTIALS), *self._parts.rglob(files.PARTIALS)):
            with contextlib.suppress(OSError):
                if time.time() - partial.stat().st_mtime > _ABANDONED_SECONDS:
                    partial.unlink()


def read_parts(folder: Path) -> dict[Path, list[Finished]]:
    found = {}
    for part in sorted(folder.glob("*.npz")):
        # A part that the disk has damaged is trained again.
        with contextlib.suppress(OSError, *DAMAGED):
            found[part] = _read_part(part)
    return found


def _read_part(path: Path) -> list[Finished]:
    jobs: dict[tuple[str, str], dict[str, np.ndarray]] = defaultdict(dict)
    with np.load(path) as arrays:
        for key, values in arrays.items():
            number, fingerprint, name = key.split("/", 2)
            jobs[number, fingerprint][name] = values
    return [
        Finished(fingerprint, held.pop("seed"), held) for (_, fingerprint), held in jobs.items()
    ]
