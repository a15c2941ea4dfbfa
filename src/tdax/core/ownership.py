"""Which files tdax wrote, so that it replaces or removes no others.

Each file that it writes gets an empty mark in `.tdax/`, named after the file and its content.
"""

import hashlib
import shutil
from pathlib import Path

from tdax.core import files
from tdax.core.errors import InputError

_FIRST_REPORT = (
    "summary.csv",
    "claims.csv",
    "figure.png",
    "figure.pdf",
)  # Before there were marks.
REPORT = (
    *(
        f"{name}.{kind}"
        for name in ("summary", "claims", "aggregate")
        for kind in ("csv", "md", "tex")
    ),
    *(f"{name}.{kind}" for name in ("figure", "aggregate", "profiles") for kind in ("png", "pdf")),
)
PARTS, _MARKS = ".parts", ".tdax"


def _mark(path: Path, content: bytes | memoryview) -> Path:
    # The runs are too large to read for this, and carry their own name and checksums.
    suffix = "" if path.name == files.RUNS else f".{hashlib.sha256(content).hexdigest()[:32]}"
    return path.parent / _MARKS / f"{path.name}{suffix}"


def is_foreign(path: Path) -> bool:
    """Whether something is at `path` that tdax did not write, or that has been changed since."""
    if path.is_symlink() or path.is_dir():
        return True
    if not path.exists():
        return False
    return not _mark(path, b"" if path.name == files.RUNS else path.read_bytes()).exists()


def refuse_foreign(*paths: Path) -> None:
    for path in filter(is_foreign, paths):
        raise InputError(
            f"{path} is not as tdax wrote it, so it will not be replaced; "
            "move it, or choose another folder"
        )


def adopt(folder: Path) -> None:
    """Prepares `folder` for marks. One from before there were any keeps a copy of its report."""
    if (folder / _MARKS).exists():
        return
    try:
        old = [folder / name for name in _FIRST_REPORT if (folder / name).is_file()]
        for path in old if (folder / PARTS).is_dir() else ():
            (copies := folder / "previous" / "report").mkdir(parents=True, exist_ok=True)
            shutil.copy2(path, copies)
            mark(path, path.read_bytes())
        (folder / _MARKS).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"cannot write to {folder}: {error.strerror}; choose another folder"
        ) from None


def mark(path: Path, content: bytes | memoryview = b"") -> None:
    (path.parent / _MARKS).mkdir(exist_ok=True)
    _mark(path, content).touch()


def write(path: Path, content: bytes | memoryview) -> None:
    refuse_foreign(path)
    mark(path, content)  # First, so that a kill at any moment leaves a file that is marked.
    files.write_atomically(path, content)
    for older in set((path.parent / _MARKS).glob(f"{path.name}.*")) - {_mark(path, content)}:
        older.unlink(missing_ok=True)


def forget(folder: Path) -> None:
    """Removes a folder's marks, and the folder too if that empties it."""
    shutil.rmtree(folder / _MARKS, ignore_errors=True)
    if not any(folder.iterdir()):
        folder.rmdir()


def remove(path: Path) -> None:
    if not is_foreign(path):
        path.unlink(missing_ok=True)
