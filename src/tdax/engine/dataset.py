"""Between finished runs and the labelled dataset that holds them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
import xarray as xr

from tdax.engine.jobs import Finished

_PER_RUN = {"diverged": (), "weights": ("weight",)}


def assemble(
    fingerprints: xr.DataArray, seeds: range, episodes: int | None, finished: Iterable[Finished]
) -> xr.Dataset:
    """Lays runs out by the cells of `fingerprints`, over `episodes` or else the longest run's."""
    cells = defaultdict(list)
    for cell, fingerprint in np.ndenumerate(fingerprints.values):
        cells[fingerprint].append(cell)
    finished = [_within(each, seeds) for each in finished if each.fingerprint in cells]
    if episodes is None:
        played = (np.isfinite(each.variables["steps"]).any(0).sum() for each in finished)
        episodes = max(1, *played)
    sizes, layouts = {"episode": episodes}, {}
    for name, values in (item for each in finished for item in each.variables.items()):
        dims = _PER_RUN.get(name, ("episode", "column")[: values.ndim - 1])
        layouts[name] = dims, values.dtype
        if dims and dims[-1] != "episode":
            sizes[dims[-1]] = max(sizes.get(dims[-1], 0), values.shape[-1])
    arrays = {
        name: np.full(
            (*fingerprints.shape, len(seeds), *(sizes[dim] for dim in dims)),
            False if dtype.kind == "b" else np.nan,
            dtype,
        )
        for name, (dims, dtype) in sorted(layouts.items())
    }
    for each in finished:
        rows = each.seeds - seeds.start
        for name, values in each.variables.items():
            span = [
                slice(n)
                for n in np.minimum(
                    values.shape[1:], arrays[name].shape[fingerprints.ndim + 1 :]
                ).tolist()
            ]
            for cell in cells[each.fingerprint]:
                arrays[name][*cell, rows, *span] = values[:, *span]
    return xr.Dataset(
        {name: ((*fingerprints.dims, "seed", *layouts[name][0]), v) for name, v in arrays.items()},
        {
            "fingerprint": fingerprints,
            "seed": np.asarray(seeds),
            "episode": np.arange(episodes) + 1,
        },
    )


def _within(each: Finished, seeds: range) -> Finished:
    wanted = (each.seeds >= seeds.start) & (each.seeds < seeds.stop)
    if wanted.all():
        return each
    variables = {name: values[wanted] for name, values in each.variables.items()}
    return Finished(each.fingerprint, each.seeds[wanted], variables)


def take_apart(runs: xr.Dataset) -> Iterator[Finished]:
    """The finished runs in a dataset, each job once."""
    cells = {
        str(fingerprint): cell for cell, fingerprint in np.ndenumerate(runs.fingerprint.values)
    }
    for fingerprint, cell in cells.items():
        variables = {str(name): values.values[cell] for name, values in runs.items()}
        yield Finished(fingerprint, runs.seed.values, variables)
