"""Writes some runs' curves for TensorBoard while they train."""

import contextlib
import re
import time
from collections.abc import Callable, Iterator
from importlib import util
from pathlib import Path

import numpy as np
import xarray as xr

from tdax.analysis.style import show
from tdax.core.errors import InputError
from tdax.core.names import dims_of
from tdax.run.rows import Columns

MOST_SEEDS, MOST_RUNS = 10, 200  # Each run is a file and a line there.
_SECONDS, _MOST_POINTS = 2, 200  # Between two writes, and of a curve in one.
type Run = tuple[str, int]  # A job's fingerprint, and a seed.


class Board:
    """A folder for each of the first seeds of each cell. Curves are against environment steps."""

    def __init__(self, out: Path | None, cells: xr.DataArray, seeds: range, every: int) -> None:
        if out is None:
            raise InputError("tensorboard writes into the results folder; give out as well")
        if not util.find_spec("tensorboardX"):
            raise InputError("tensorboard needs tdax's extra [tensorboard]; install it with that")
        self.folders: dict[Run, Path] = {}
        for cell, fingerprint in list(np.ndenumerate(cells.values))[:MOST_RUNS]:
            at = {
                str(d): show(cells[d].values[i].item())
                for d, i in zip(cells.dims, cell, strict=True)
            }
            names = [at.pop("env", ""), at.pop("agent"), *map("=".join, at.items())]
            folder = out.joinpath("tensorboard", *map(_plain, filter(None, names)))
            for seed in seeds[: np.clip(MOST_RUNS // cells.size, 1, MOST_SEEDS)]:
                self.folders.setdefault((str(fingerprint), seed), folder / f"seed-{seed}")
        self.every = every


class _Writer:
    """One run's file."""

    def __init__(self, folder: Path, every: int) -> None:
        from tensorboardX import SummaryWriter

        # It starts from step 0, and so hides whatever an earlier try wrote.
        self.file, self._every = SummaryWriter(str(folder), purge_step=0, flush_secs=1), every
        self._written: dict[str, int] = {}

    def add(self, rows: Columns) -> None:
        """Writes what is new among all the run's `rows`."""
        ends = np.nancumsum(rows.get("steps", []), dtype=np.float64)
        for name, values in rows.items():
            by_step = dims_of(name, 1) == ("step",)
            new = np.flatnonzero(np.isfinite(values))[self._written.get(name, 0) :]
            self._written[name] = self._written.get(name, 0) + len(new)
            for at in new[:: -1 - len(new) // _MOST_POINTS][::-1].tolist():
                step = at * self._every if by_step else int(ends[at])
                self.file.add_scalar(name, float(values[at]), step)


@contextlib.contextmanager
def watching(
    board: Board | None, runs: list[Run], rows: Callable[[], Columns]
) -> Iterator[Callable[[], None]]:
    """Gives a function to call as a block trains. `rows` gives all that its `runs` have so far."""
    writers = {
        place: _Writer(board.folders[run], board.every)
        for place, run in enumerate(runs)
        if board and run in board.folders
    }
    last = time.monotonic()

    def write(now: bool = False) -> None:
        nonlocal last
        if writers and (now or time.monotonic() - last >= _SECONDS):
            for place, writer in writers.items():
                writer.add({name: x[place] for name, x in rows().items() if x.ndim == 2})
            last = time.monotonic()

    try:
        yield write
        write(now=True)
    finally:
        for writer in writers.values():
            writer.file.close()


def _plain(name: str) -> str:
    return re.sub(r"[^\w.+=, -]|^\.", "_", name)[:100]
