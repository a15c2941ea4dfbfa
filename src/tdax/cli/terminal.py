"""What the command prints."""

import textwrap
from pathlib import Path
from typing import Any

import gymnax
import numpy as np
import pandas as pd
import xarray as xr
from rich.console import Console
from rich.table import Table

from tdax import experiments
from tdax.agents.registry import METHODS, WRAPPERS
from tdax.analysis import report
from tdax.analysis.curves import grid_of
from tdax.analysis.style import show
from tdax.cli.study_files import built_in
from tdax.envs import catalog
from tdax.updates.learner import Learner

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


def _rounded(value: float) -> str:
    return f"{float(f'{value:.4g}'):.10g}"


def with_interval(mean: Any, low: Any, high: Any) -> list[str]:
    return [
        ""
        if np.isnan(m)
        else _rounded(m) + ("" if np.isnan(a) else f" [{_rounded(a)}, {_rounded(b)}]")
        for m, a, b in zip(mean, low, high, strict=True)
    ]


def verdict_texts(claims: pd.DataFrame) -> list[str]:
    return [
        verdict if pd.isna(needed) else f"{verdict} (needs about {needed:,} seeds)"
        for verdict, needed in zip(claims.verdict, claims.seeds_needed, strict=True)
    ]


def _show_summary(table: pd.DataFrame) -> None:
    columns: dict[str, Any] = dict(table.loc[:, :"score"].drop(columns="score").items())
    columns["mean [95%]"] = with_interval(table["mean"], table.low, table.high)
    if table.agent.nunique() > 1:
        columns["difference from the first [95%]"] = with_interval(
            table.difference, table.difference_low, table.difference_high
        )
    for name in ("converged", "diverged", "no_episode"):
        if name in table and (name != "no_episode" or table[name].any()):
            columns[name.replace("_", " ")] = [
                f"{count}/{table.seeds.iloc[0]}" for count in table[name]
            ]
    if "mean_curve" in table:
        columns["mean curve"] = table.mean_curve.astype(object).fillna("never")
        columns["mean return"] = table.mean_return.round(1)
    _print_table(columns)


def show_results(runs: xr.Dataset, folder: Path | None) -> None:
    summary = report.summarise(runs)
    print(f"\n{runs.attrs['title']}: {summary.score[0]}")
    if len(summary) <= _MOST_ROWS or not grid_of(runs):
        _show_summary(summary)
    if grid_of(runs) and runs.sizes["seed"] > 1:
        print("\nBest settings, picked on the first half of the seeds and scored on the rest:")
        _show_summary(report.best(runs))
    if len(claims := report.verdicts(runs)):
        print()
        estimates = with_interval(claims.estimate, claims.low, claims.high)
        _print_table(
            {"verdict": verdict_texts(claims), "claim": claims.claim, "estimate [95%]": estimates}
        )
    print(f"Wrote {folder}")


def show_catalog() -> None:
    studies = {name: study.title for name, study in built_in().items()}
    studies |= {
        name: f"a group of {len(group)} studies" for name, group in experiments.GROUPS.items()
    }
    _print_table({"Studies": studies, "": studies.values()})
    settings = {name: kind().settings() for name, kind in METHODS.items()}
    for name, wrap in WRAPPERS.items():
        inner = METHODS["dqn"]() if name == "generated" else Learner()
        own = wrap(inner).settings().items()
        settings[f"NAME+{name}"] = {n: v for n, v in own if n not in inner.settings()}
    defaults = [
        " ".join(name if value is None else f"{name}={show(value)}" for name, value in own.items())
        for own in settings.values()
    ]
    print()
    _print_table({"Agents": settings, "Settings (built-in problems choose their own)": defaults})
    print("\nEnvironments")
    for names in (catalog.NAMES, ["and, if their actions are discrete:", *gymnax.registered_envs]):
        print(textwrap.fill(" ".join(names), break_on_hyphens=False))
