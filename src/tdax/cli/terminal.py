"""What the command prints."""

import textwrap
from pathlib import Path
from typing import Any

import gymnax
import msgspec
import pandas as pd
import xarray as xr
from rich.console import Console
from rich.table import Table

from tdax import experiments
from tdax.agents.registry import METHODS, WRAPPERS
from tdax.analysis import suites, tables
from tdax.analysis.choosing import Choice
from tdax.analysis.curves import grid_of
from tdax.analysis.questions import Analysis
from tdax.analysis.style import show
from tdax.analysis.typeset import readable
from tdax.cli.study_files import built_in
from tdax.core.names import ENV_SETTING
from tdax.envs import catalog

_MOST_ROWS = 40


def _print_table(columns: dict[str, Any]) -> None:
    table = Table(box=None, pad_edge=False)
    for name in columns:
        table.add_column(name, overflow="fold")
    for row in zip(*columns.values(), strict=True):
        table.add_row(*map(show, row))
    console = Console(markup=False, emoji=False, highlight=False)
    console.width = console.width if console.is_terminal else 1000
    console.print(table)


def _show(table: pd.DataFrame, heading: str = "") -> None:
    print(f"\n{heading}" if heading else "")
    _print_table(dict(readable(table).items()))


def show_results(runs: xr.Dataset, folder: Path | None) -> None:
    summary = tables.summarise(runs)
    heading, few = f"{runs.attrs['title']}: {summary.score[0]}", len(summary) <= _MOST_ROWS
    _show(summary, heading) if few or not grid_of(runs) else print(f"\n{heading}")
    if choices := msgspec.json.decode(runs.attrs.get("tuned", "[]"), type=list[Choice]):
        rows = [{"agent": choice.agent} | choice.where | choice.values for choice in choices]
        _show(pd.DataFrame(rows), "Tuned, on other seeds, to:")
    if runs.sizes["seed"] > 1 and not all(name.startswith(ENV_SETTING) for name in grid_of(runs)):
        heading = "Best settings, picked on the first half of the seeds and scored on the rest:"
        _show(tables.best(runs), heading)
    if suites.is_suite(runs) and few:
        ends = "anchors" if Analysis.of(runs).anchors else "worst and best runs"
        _show(tables.aggregate(runs), f"Over the suite, with each problem's {ends} at 0 and 1:")
    if len(claims := tables.verdicts(runs)):
        _show(claims)
    print(f"Wrote {folder}")


def show_progress(table: pd.DataFrame, title: str, folder: Path) -> None:
    _show(table.rename(columns=lambda name: name.replace("_", " ")), f"{title}: not finished")
    print(f"Wrote {folder}")


def show_catalog() -> None:
    studies = {name: study.title for name, study in built_in().items()}
    studies |= {
        name: f"a group of {len(group)} studies" for name, group in experiments.GROUPS.items()
    }
    _print_table({"Studies": studies, "": studies.values()})
    settings = {name: kind().settings() for name, kind in METHODS.items()}
    for name, wrap in WRAPPERS.items():
        inner = METHODS["dqn" if name == "generated" else "td"]()
        own = wrap(inner).settings().items()
        settings[f"NAME+{name}"] = {n: v for n, v in own if n not in inner.settings()}
    defaults = [
        " ".join(name if value is None else f"{name}={show(value)}" for name, value in own.items())
        for own in settings.values()
    ]
    print()
    _print_table({"Agents": settings, "Settings (built-in problems choose their own)": defaults})
    print("\nEnvironments")
    for names in (
        catalog.NAMES,
        ["and, if their actions are discrete:", *gymnax.registered_envs],
        [f"{catalog.GYMNASIUM}ID", "for any of Gymnasium's, such as gymnasium:Taxi-v4"],
    ):
        print(textwrap.fill(" ".join(names), break_on_hyphens=False))
