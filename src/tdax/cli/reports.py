"""`tdax report`: finds what is stored, and writes its report."""

from pathlib import Path
from typing import Any

from tdax.analysis.report import merge, place_of_report, write_progress, write_report
from tdax.cli import terminal
from tdax.core import files
from tdax.study import so_far
from tdax.study.folder import Folder


def report(folders: list[Path], out: Path | None, overwrite: bool, look: dict[str, Any]) -> None:
    if out is None and len(folders) == 1:
        (given,) = folders
        inner = sorted(given.glob("*/"))
        # A study that is still tuning has only the folder of its search.
        unfinished = [
            path
            for path in (given, *inner, *sorted(given.glob("*/tuning")))
            if so_far.outline_path(path).exists()
        ]
        stored = [path for path in inner if (path / files.RUNS).exists()]
        if (given / files.RUNS).exists() or not (stored or unfinished):
            stored = [given]
        for path in stored:
            runs, place = files.load(path), place_of_report(path)
            write_report(runs, place, **look)
            terminal.show_results(runs, place)
        for path in unfinished:
            _report_progress(path, look)
        return
    runs = merge([files.load(path) for path in folders])
    folder = Folder(out or folders[0].parent / "merged", overwrite)
    with folder.locked():
        folder.claim(runs.attrs["identity"])
        folder.save(runs)
        write_report(runs, folder.path, **look)
    terminal.show_results(runs, folder.path)


def _report_progress(folder: Path, look: dict[str, Any]) -> None:
    if (runs := so_far.load(folder)) is None:
        print(f"{folder} has not finished, and has stored no run or checkpoint yet")
        return
    table = write_progress(runs, place := folder / so_far.REPORT, **look)
    terminal.show_progress(table, runs.attrs["title"], place)
