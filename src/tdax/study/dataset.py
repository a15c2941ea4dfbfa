"""Between finished runs and the labelled dataset that holds them."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import xarray as xr

from tdax.core.names import BY_STEP, dims_of
from tdax.run.protocol import NO_LIMIT, Protocol
from tdax.study.jobs import Finished


def assemble(
    fingerprints: xr.DataArray,
    seeds: range,
    protocol: Protocol,
    finished: Iterable[Finished],
    attributes: dict[str, str | float],
) -> xr.Dataset:
    """Lays runs out by the cells of `fingerprints`. Shorter ones are padded with NaN."""
    cells = defaultdict(list)
    for cell, fingerprint in np.ndenumerate(fingerprints.values):
        cells[fingerprint].append(cell)
    finished = [
        each.only((each.seeds >= seeds.start) & (each.seeds < seeds.stop))
        for each in finished
        if each.fingerprint in cells
    ]
    sizes, layouts = {"episode": protocol.episodes}, {}
    if protocol.steps != NO_LIMIT:
        sizes["episode"] = _longest(finished, "steps")
    coords = {
        "seed": np.arange(seeds.start, seeds.stop),
        "episode": np.arange(sizes["episode"]) + 1,
    }
    if protocol.recording.by_step:
        sizes["step"] = protocol.steps // protocol.every + 1
        if protocol.episodes != NO_LIMIT:
            sizes["step"] = _longest(finished, f"episodes{BY_STEP}")
        coords["step"] = np.arange(sizes["step"]) * protocol.every
    for name, values in (item for each in finished for item in each.variables.items()):
        dims = dims_of(name, values.ndim - 1)
        layouts[name] = dims, values.dtype
        if dims and dims[-1] not in coords:
            sizes[dims[-1]] = max(sizes.get(dims[-1], 0), values.shape[-1])

    rows = [_rows(each.seeds - seeds.start) for each in finished]

    def gather(name: str) -> xr.Variable:
        dims, dtype = layouts[name]
        shape = [sizes[dim] for dim in dims]
        blank = False if dtype.kind == "b" else np.nan
        array = np.full((*fingerprints.shape, len(seeds), *shape), blank, dtype)
        for each, own in zip(finished, rows, strict=True):
            if (values := each.variables.get(name)) is not None:
                span = map(slice, map(min, values.shape[1:], shape, strict=False))
                at = (own, *span)
                for cell in cells[each.fingerprint]:
                    array[*cell, *at] = values[:, *at[1:]]
        return xr.Variable((*fingerprints.dims, "seed", *dims), array)

    with ThreadPoolExecutor() as pool:
        variables = dict(zip(sorted(layouts), pool.map(gather, sorted(layouts)), strict=True))
    runs = xr.Dataset(variables, {"fingerprint": fingerprints, **coords}, attributes)
    return runs.rename({stored: name for name, stored in _metrics(runs).items()})


def _metrics(runs: xr.Dataset) -> dict[str, str]:
    """A user's metrics, and their names during training, which say that they go by step."""
    return {name: name + BY_STEP for name in json.loads(runs.attrs.get("metrics", "{}"))}


def _longest(finished: list[Finished], marker: str) -> int:
    columns = (each.variables[marker] for each in finished if marker in each.variables)
    return max([1, *(int(np.isfinite(column).any(0).sum()) for column in columns)])


def _rows(places: np.ndarray) -> np.ndarray | slice:
    """`places`, as a slice if they are one, which NumPy fills much faster."""
    unbroken = len(places) and (np.diff(places) == 1).all()
    return slice(places[0], places[-1] + 1) if unbroken else places


def take_apart(runs: xr.Dataset) -> Iterator[Finished]:
    """The finished runs in a dataset, each job once."""
    runs = runs.rename(_metrics(runs))
    cells = {
        str(fingerprint): cell for cell, fingerprint in np.ndenumerate(runs.fingerprint.values)
    }
    for fingerprint, cell in cells.items():
        variables = {str(name): values.values[cell] for name, values in runs.items()}
        yield Finished(fingerprint, runs.seed.values, variables)
