"""Turns agents and a grid of settings into jobs, and refuses bad ones before any training."""

import dataclasses
import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from tdax.agents.prediction import Predictor
from tdax.agents.registry import (
    Method,
    bind,
    configure,
    family_and_variant,
    free_settings,
    parse_agent,
)
from tdax.core.errors import InputError, unknown
from tdax.core.problem import Problem
from tdax.run.protocol import Protocol
from tdax.study import memory
from tdax.study.grid import split_settings
from tdax.study.jobs import Job
from tdax.study.programs import make_jobs
from tdax.study.workers import worker_devices

MAX_CELLS = 100_000


@dataclasses.dataclass
class Plan:
    """A job for each cell of the grid. Cells that an agent cannot tell apart share a job."""

    cells: xr.DataArray
    jobs: dict[str, Job]
    settings: str
    variables: set[str]


def make_plan(
    problem: Problem,
    agents: Mapping[str, str | Method],
    settings: Mapping[str, Any],
    protocol: Protocol,
    seeds: int,
    lanes: int | None,
    plain_xla: bool,
) -> Plan:
    fixed, grid = split_settings(settings)
    parsed = {label: parse_agent(agent) for label, agent in agents.items()}
    free = {label: free_settings(agent) for label, agent in agents.items()}
    for name in settings.keys() - set().union(*free.values()):
        if any(name in own for _, own in parsed.values()):
            raise InputError(f"every agent that has {name} sets its own; remove one of the two")
        raise unknown("setting for these agents", name, sorted(set().union(*free.values())))
    shape = (len(parsed), *map(len, grid.values()))
    if math.prod(shape) > MAX_CELLS:
        raise InputError(f"the grid has {math.prod(shape):,} cells; use at most {MAX_CELLS:,}")
    memory.check(problem, protocol, math.prod(shape) * seeds)

    bound, labels = np.empty(shape, object), list(parsed)
    axes = {name: list(values.values()) for name, values in grid.items()}
    for cell in np.ndindex(shape):
        values = fixed | {name: axes[name][at] for name, at in zip(grid, cell[1:], strict=True)}
        bound[cell] = bind(configure(agents[labels[cell[0]]], values), problem)

    if protocol.recording.evaluate and any(isinstance(agent, Predictor) for agent in bound.flat):
        raise InputError("a prediction learner has no policy to evaluate; leave evaluate out")

    jobs = make_jobs(list(bound.flat), protocol, seeds, lanes, plain_xla)
    programs = {job.program for job in jobs}
    memory.check(problem, protocol, bound.size * seeds, programs)
    variables = {name for program in programs for name in program.sizes(worker_devices()[0])}
    for name in variables & grid.keys():
        raise InputError(f"{name!r} is both a swept setting and a metric; rename one")
    kinds = [family_and_variant(method) for method, _ in parsed.values()]
    dims, device = ("agent", *grid), worker_devices()[0]
    paths = [job.program.lowering("advance", device).path for job in jobs]
    cells = xr.DataArray(
        np.reshape([job.fingerprint for job in jobs], shape),
        dims=dims,
        coords={name: list(values) for name, values in grid.items()}
        | {
            "agent": labels,
            "family": ("agent", [family for family, _ in kinds]),
            "variant": ("agent", [variant for _, variant in kinds]),
            "path": (dims, np.reshape(paths, shape)),
            "state_bytes": (dims, np.reshape([job.program.state_bytes for job in jobs], shape)),
        },
    )
    resolved = {
        label: bound[at, ...].flat[0].settings()
        | {n: list(grid[n]) for n in grid if n in free[label]}
        for at, label in enumerate(labels)
    }
    described = json.dumps(resolved, ensure_ascii=False, default=_describe)
    return Plan(cells, {job.fingerprint: job for job in jobs}, described, variables)


def _describe(value: Any) -> object:
    return value.tolist() if hasattr(value, "tolist") else getattr(value, "__name__", repr(value))
