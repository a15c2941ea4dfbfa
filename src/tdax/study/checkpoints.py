"""The furthest stored state of each run, from which a stopped or lengthened run goes on."""

import contextlib
import functools
import io
import threading
import uuid
import zipfile
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tdax.core import files
from tdax.run.protocol import Protocol
from tdax.run.rows import Columns

# A finished run's state is kept while the folder is small, or if it is slow to train for its size.
SMALL_BYTES, BYTES_A_SECOND, MOST_BYTES = 10**7, 10**6, 10**10
DAMAGED = zipfile.BadZipFile, FileNotFoundError, ValueError, EOFError, KeyError
# What a checkpoint holds beside a run's rows.
STATE = RUN, SECONDS, PICKLE, PICKLE_BYTES = (
    "state",
    "unfinished_seconds",
    "environment",
    "unfinished_bytes",
)
type Name = tuple[str, int]  # A job's lineage, and a seed.


class Place(NamedTuple):
    """How far a run has got. `episodes` counts one that is under way."""

    steps: int
    episodes: int
    finished: bool

    def is_within(self, protocol: Protocol) -> bool:
        return self.steps <= protocol.steps and self.episodes <= protocol.episodes


class _Entry(NamedTuple):
    place: Place
    file: Path
    row: int
    size: int


class Checkpoints:
    """Files of plain arrays, one for each block. A file goes once each of its runs has a newer."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._lock = folder, threading.Lock()
        self._entries: dict[Name, _Entry] = {}
        self._runs_in, self._bytes = Counter[Path](), 0
        self._read = functools.lru_cache(2)(_read)
        for file in folder.glob("*.npz"):
            try:
                self._register(file, *_read_index(file))
            except DAMAGED:
                file.unlink(missing_ok=True)

    def load(self, name: Name, protocol: Protocol) -> Columns | None:
        """The arrays stored for that run, unless it is past the end of `protocol`."""
        with self._lock:
            if name not in self._entries:
                return None
            place, file, row, _ = self._entries[name]
            if not place.is_within(protocol):
                return None
            try:
                return {key: values[row] for key, values in self._read(file).items()}
            except DAMAGED:
                self._drop(name)
                return None

    def worth_keeping(self, names: list[Name], size: int, seconds: float) -> bool:
        """Whether to store finished runs of that many bytes, which took `seconds` to train."""
        with self._lock:
            replaced = sum(self._entries[name].size for name in names if name in self._entries)
            most = MOST_BYTES if size <= seconds * BYTES_A_SECOND else SMALL_BYTES
            return self._bytes - replaced + size <= most

    def save(self, names: list[Name], places: list[Place], arrays: Columns) -> None:
        lineages, seeds = zip(*names, strict=True)
        index = {
            "lineage": np.array(lineages, "S"),
            "seed": np.array(seeds),
            "place": np.array(places),
        }
        stored = {f"run/{name}": values for name, values in arrays.items()}
        np.savez(content := io.BytesIO(), allow_pickle=False, **index, **stored)
        self._folder.mkdir(exist_ok=True)
        files.write_atomically(
            file := self._folder / f"{uuid.uuid4().hex}.npz", content.getbuffer()
        )
        with self._lock:
            self._register(file, names, places)

    def drop_earlier(self, names: list[Name], places: list[Place]) -> None:
        """Drops what was stored of these runs on their way to `places`."""
        with self._lock:
            for name, place in zip(names, places, strict=True):
                if name in self._entries and self._entries[name].place.steps < place.steps:
                    self._drop(name)

    def drop_finished_except(self, lineages: Collection[str]) -> None:
        """Drops the finished runs of all other jobs. An unfinished one may yet be wanted."""
        with self._lock:
            for name, entry in list(self._entries.items()):
                if entry.place.finished and name[0] not in lineages:
                    self._drop(name)

    def drop_all(self) -> None:
        with self._lock:
            for name in list(self._entries):
                self._drop(name)

    def _register(self, file: Path, names: list[Name], places: list[Place]) -> None:
        size = file.stat().st_size // len(names)
        for row, (name, place) in enumerate(zip(names, places, strict=True)):
            if name in self._entries:
                if self._entries[name].place.steps > place.steps:
                    continue
                self._drop(name)
            self._entries[name] = _Entry(place, file, row, size)
            self._runs_in[file] += 1
            self._bytes += size
        if not self._runs_in[file]:
            file.unlink(missing_ok=True)

    def _drop(self, name: Name) -> None:
        entry = self._entries.pop(name)
        self._runs_in[entry.file] -= 1
        self._bytes -= entry.size
        if not self._runs_in[entry.file]:
            entry.file.unlink(missing_ok=True)


def furthest(folder: Path) -> Iterator[tuple[Name, Place, Columns]]:
    """The rows in each checkpoint, a run's furthest last. Another process may be writing there."""
    found = []
    for file in folder.glob("*.npz"):
        with contextlib.suppress(*DAMAGED):
            names, places = _read_index(file)
            rows = _read(file, but=STATE)
            for at, (name, place) in enumerate(zip(names, places, strict=True)):
                found.append((name, place, {key: x[at : at + 1] for key, x in rows.items()}))
    yield from sorted(found, key=lambda each: each[1].steps)


def _read_index(file: Path) -> tuple[list[Name], list[Place]]:
    with np.load(file) as arrays:
        lineages, seeds, places = (arrays[name] for name in ("lineage", "seed", "place"))
    names = list(zip(lineages.astype(str).tolist(), seeds.tolist(), strict=True))
    return names, list(map(Place._make, places.tolist()))


def _read(file: Path, but: Collection[str] = ()) -> Columns:
    with np.load(file) as arrays:
        names = (key.removeprefix("run/") for key in arrays if key.startswith("run/"))
        return {name: arrays[f"run/{name}"] for name in names if name not in but}
