"""Result files: atomic writes, and `runs.nc` with its format version."""

import json
import os
import uuid
from pathlib import Path
from typing import Any

import xarray as xr

from tdax.core.errors import InputError

FORMAT_VERSION = 4
RUNS = "runs.nc"
PARTIALS = ".*.tdax-partial"


def write_atomically(path: Path, content: bytes | memoryview) -> None:
    """`path` holds either all of `content` or what it held before, whatever stops the process."""
    partial = path.with_name(PARTIALS.replace("*", uuid.uuid4().hex))
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise InputError(
            f"cannot write {path}: {error.strerror}; free some space or choose another folder"
        ) from None
    finally:
        partial.unlink(missing_ok=True)


def save(runs: xr.Dataset, folder: Path) -> None:
    checksums = {name: {"fletcher32": True} for name, values in runs.items() if values.size}
    # Encoded in memory, because HDF5 does not recover from a full disk.
    content = runs.drop_encoding().to_netcdf(engine="h5netcdf", encoding=checksums)
    write_atomically(folder / RUNS, content)


def load(path: str | os.PathLike[str]) -> xr.Dataset:
    """The runs stored in a results folder or a `runs.nc`.

    `tdax.tidy(load(path))` gives a tidy pandas frame.
    """
    file = Path(path) / RUNS if Path(path).is_dir() else Path(path)
    if not file.is_file():
        raise InputError(f"{file} does not exist; give a folder that tdax run or compare wrote")
    try:
        runs = xr.load_dataset(file, engine="h5netcdf", decode_timedelta=False)
        version = int(runs.attrs["format_version"])
    except Exception:  # HDF5 reports damage under many types.
        raise InputError(
            f"{file} is damaged or is not a tdax result; restore it, or run again with --overwrite"
        ) from None
    if version > FORMAT_VERSION:
        raise InputError(
            f"{file} has format version {version}, newer than this tdax's {FORMAT_VERSION}; "
            "upgrade tdax"
        )
    # Versions 3 and 4 only added to the file, and the analysis does without what they added.
    return (_from_version_1(runs) if version == 1 else runs).assign_attrs(
        format_version=FORMAT_VERSION
    )


def _from_version_1(runs: xr.Dataset) -> xr.Dataset:
    """Writes down the directions that version 1 took its scores to have."""

    def directed(part: dict[str, Any]) -> dict[str, Any]:
        if part.get("type") != "Mean" or part["variable"] == "steps":
            return part
        return part | {"better": "higher" if part["variable"] == "episode_return" else "lower"}

    analysis = json.dumps(json.loads(runs.attrs["analysis"], object_hook=directed))
    return runs.assign_attrs(analysis=analysis)
