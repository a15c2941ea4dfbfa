"""Turns agents and a grid of settings into jobs, and refuses bad ones before any training."""

import dataclasses
import functools
import inspect
import json
import math
import re
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np
import xarray as xr

from tdax.agents.network_agent import NetworkAgent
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
from tdax.core.names import BY_STEP, ENV_SETTING
from tdax.run.protocol import NO_LIMIT, Protocol
from tdax.study import memory
from tdax.study.grid import ByProblem, split_settings
from tdax.study.jobs import Job
from tdax.study.problems import Problems
from tdax.study.programs import make_jobs
from tdax.study.workers import worker_devices

MAX_CELLS = 100_000


@dataclasses.dataclass
class Plan:
    """A job for each cell of the grid. Cells that an agent cannot tell apart share a job."""

    cells: xr.DataArray
    jobs: dict[str, Job]
    settings: str
    variables: set[str]  # Those that every problem has, with a user's metrics ending in `_by_step`.


def make_plan(
    problems: Problems,
    agents: Mapping[str, str | Method | ByProblem],
    settings: Mapping[str, Any],
    protocol: Protocol,
    seeds: int,
    lanes: int | None,
    plain_xla: bool,
) -> Plan:
    def agent_in(label: str, env: str) -> str | Method:
        return agent[env] if isinstance(agent := agents[label], ByProblem) else agent

    fixed, grid = split_settings(settings)
    first = {label: agent_in(label, problems.labels[0]) for label in agents}
    _check_names(first, settings)
    coords = {"agent": list(agents), "env": problems.labels} | {n: list(grid[n]) for n in grid}
    dims, shape = tuple(coords), tuple(map(len, coords.values()))
    if math.prod(shape) > MAX_CELLS:
        raise InputError(f"the grid has {math.prod(shape):,} cells; use at most {MAX_CELLS:,}")
    memory.check(problems, protocol, math.prod(shape) * seeds)

    bound = np.empty(shape, object)
    for cell in np.ndindex(shape):
        at = {dim: coords[dim][place] for dim, place in zip(dims, cell, strict=True)}
        values = fixed | {name: grid[name][at[name]] for name in grid}
        method = configure(agent_in(at["agent"], at["env"]), values)
        if protocol.steps != NO_LIMIT:
            method = method.with_defaults({"schedule_steps": protocol.steps})
        bound[cell] = bind(method, problems.at(at["env"], at))
        if isinstance(agent := bound[cell], NetworkAgent) and agent.first_update > protocol.steps:
            warnings.warn(
                f"{at['agent']} first learns after {agent.first_update:,} steps, so it will not in "
                f"{protocol.steps:,}; give more steps, or a shorter warm_up or rollout",
                stacklevel=2,
            )
    for problem in problems:
        if not problem.built_in:
            problem.check()
    if protocol.recording.evaluate and any(isinstance(agent, Predictor) for agent in bound.flat):
        raise InputError("a prediction learner has no policy to evaluate; leave evaluate out")

    jobs = make_jobs(list(bound.flat), protocol, seeds, lanes, plain_xla)
    programs = {job.program for job in jobs}
    memory.check(problems, protocol, bound.size * seeds, programs)
    device = worker_devices()[0]

    def of_each(read: Callable[[Job], object]) -> np.ndarray:
        return np.reshape(list(map(read, jobs)), shape)

    kinds = [family_and_variant(parse_agent(agent)[0]) for agent in first.values()]
    cells = xr.DataArray(
        of_each(lambda job: job.fingerprint),
        dims=dims,
        coords=coords
        | {
            "family": ("agent", [family for family, _ in kinds]),
            "variant": ("agent", [variant for _, variant in kinds]),
            "path": (dims, of_each(lambda job: job.program.lowering("advance", device).path)),
            "state_bytes": (dims, of_each(lambda job: job.program.state_bytes)),
        },
    )
    variables, resolved = [], {}
    for place, env in enumerate(problems.labels):
        own = set(of_each(lambda job: job.program)[:, place].flat)
        variables.append({name for program in own for name in program.sizes(device)})
        resolved[env] = {
            label: bound[at, place, ...].flat[0].settings()
            | {n: x for n, x in fixed.items() if n.startswith(ENV_SETTING)}
            | {n: coords[n] for n in grid if n.startswith(ENV_SETTING) or n in free_settings(agent)}
            for at, (label, agent) in enumerate(first.items())
        }
    for name in {name.removesuffix(BY_STEP) for name in set.union(*variables)} & grid.keys():
        raise InputError(f"{name!r} is both a swept setting and a metric; rename one")
    return Plan(
        cells if problems.is_suite else cells.isel(env=0, drop=True),
        {job.fingerprint: job for job in jobs},
        json.dumps(
            resolved if problems.is_suite else resolved[env], ensure_ascii=False, default=_describe
        ),
        set.intersection(*variables),
    )


def _check_names(agents: Mapping[str, str | Method], settings: Mapping[str, Any]) -> None:
    free = set().union(*map(free_settings, agents.values()))
    for name in settings.keys() - free:
        if any(name in parse_agent(agent)[1] for agent in agents.values()):
            raise InputError(f"every agent that has {name} sets its own; remove one of the two")
        if any(name in vars(type(x)) for x in agents.values() if not isinstance(x, str)):
            raise InputError(f"{name} is no setting without a type; write {name}: float = ...")
        if not name.startswith(ENV_SETTING):
            missing = unknown("setting for these agents", name, sorted(free))
            raise InputError(f"{missing} (for the environment's, write env.{name})")


def _describe(value: Any) -> object:
    """What JSON lacks. A schedule is known by its maker's name and the values that it holds."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, functools.partial):
        return {"function": value.func, "arguments": value.args} | value.keywords
    if not inspect.isfunction(value):
        return getattr(value, "__name__", None) or re.sub(" at 0x[0-9a-f]+", "", repr(value))
    held = inspect.getclosurevars(value).nonlocals
    numbers = {name: x for name, x in held.items() if all(map(_is_plain, jax.tree.leaves(x)))}
    try:
        source = inspect.getsource(value).strip()
    except OSError:  # It was typed at a prompt.
        source = ""
    own = {} if value.__module__.startswith("optax") else {"source": source}
    return {"function": value.__qualname__.partition(".<locals>.schedule")[0]} | numbers | own


def _is_plain(value: object) -> bool:
    return isinstance(value, int | float | str) or getattr(value, "__module__", "").startswith(
        "optax"
    )
