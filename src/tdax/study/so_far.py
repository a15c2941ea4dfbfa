"""What a study that has not finished has stored, as a dataset."""

import contextlib
import json
from pathlib import Path

import numpy as np
import xarray as xr

from tdax.core import files, ownership
from tdax.core.errors import InputError
from tdax.run.protocol import Protocol, Recording
from tdax.study import checkpoints
from tdax.study.dataset import assemble, take_apart
from tdax.study.folder import read_parts
from tdax.study.jobs import Finished
from tdax.study.plan import Plan

REPORT = "so-far"


def outline_path(folder: Path) -> Path:
    return folder / ownership.PARTS / "outline.json"


def clear(folder: Path) -> None:
    """Removes the outline, and any report of the study from before it had finished."""
    outline_path(folder).unlink(missing_ok=True)
    if (report := folder / REPORT).is_dir():
        for name in ownership.REPORT:
            ownership.remove(report / name)
        if not any(path.is_file() for path in report.iterdir()):
            ownership.forget(report)


def write_outline(
    folder: Path, plan: Plan, seeds: range, protocol: Protocol, attributes: dict[str, str | float]
) -> None:
    """Notes what the study's dataset will be like, until `runs.nc` holds it."""
    outline = {
        "cells": plan.cells.to_dict(),
        "jobs": {job.lineage: fingerprint for fingerprint, job in plan.jobs.items()},
        "seeds": [seeds.start, seeds.stop],
        "limits": {name: getattr(protocol, name) for name in ("episodes", "steps", "every")},
        "by_step": protocol.recording.by_step,
        "attributes": attributes,
    }
    files.write_atomically(outline_path(folder), json.dumps(outline).encode())


def load(folder: Path) -> xr.Dataset | None:
    """Finished runs and checkpoints, with a flag `finished`. None if nothing is stored yet."""
    outline = json.loads(outline_path(folder).read_bytes())
    cells, seeds = xr.DataArray.from_dict(outline["cells"]), range(*outline["seeds"])
    protocol = Protocol(**outline["limits"], recording=Recording(by_step=outline["by_step"]))
    pieces = [
        Finished(outline["jobs"][lineage], np.array([seed]), rows | {"finished": np.array([False])})
        for (lineage, seed), place, rows in checkpoints.furthest(
            folder / ownership.PARTS / "checkpoints"
        )
        if lineage in outline["jobs"] and place.is_within(protocol)
    ]
    whole = [each for held in read_parts(folder / ownership.PARTS).values() for each in held]
    with contextlib.suppress(InputError):
        whole += take_apart(files.load(folder))
    for each in whole:
        flags = {"finished": np.ones(len(each.seeds), bool)}
        pieces.append(each._replace(variables=each.variables | flags))
    wanted = set(cells.values.flat)
    if not any(each.fingerprint in wanted and np.isin(each.seeds, seeds).any() for each in pieces):
        return None
    runs = assemble(cells, seeds, protocol, pieces, outline["attributes"])
    if "steps" not in runs:  # With `whole_runs`, only a finished run has a row.
        return None
    return runs if "diverged" in runs else runs.assign(diverged=xr.zeros_like(runs.finished))
