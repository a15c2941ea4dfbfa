"""The agents, the seeds and the grid of settings that a study names, checked."""

import re
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import jax
import numpy as np

from tdax.agents.registry import Method, family_and_variant, parse_agent
from tdax.core.errors import InputError, check_count

type Agents = Sequence[str | Method] | Mapping[str, str | Method]
type Grid = dict[str, dict[Any, Any]]
_RESERVED = re.compile(
    "env|statistic|estimate|threshold|share|at_edge|agent|seeds?|episode|steps?|family|variant|weights?|column|score|mean|low|high|path"
)


class ByProblem(dict[str, Method]):
    """An agent that has been tuned for each problem of a suite, by the problem's label."""


def label_agents(agents: Agents | str | Method) -> dict[str, str | Method]:
    """Agents by label: the key in a mapping, the text as typed, or the name of the class."""
    if isinstance(agents, Mapping):
        labelled = {str(label): agent for label, agent in agents.items()}
    else:
        labelled = {}
        for agent in [agents] if isinstance(agents, str | Method) else agents:
            label = agent
            if not isinstance(label, str):
                label = "+".join(filter(None, family_and_variant(parse_agent(agent)[0])))
            if label in labelled:
                raise InputError(f"two agents are called {label!r}; give a dict of distinct labels")
            labelled[label] = agent
    if not labelled:
        raise InputError("there are no agents; give at least one, such as td or dqn")
    return labelled


def split_settings(settings: Mapping[str, Any]) -> tuple[dict[str, Any], Grid]:
    """The settings with one value, and the grid: each setting's values by their coordinates."""
    fixed, grid = {}, {}
    for name, given in settings.items():
        given = given.tolist() if isinstance(given, np.ndarray | np.generic | jax.Array) else given
        if type(given) not in (list, tuple, range) and not isinstance(given, Mapping):
            fixed[name] = given
            continue
        if not isinstance(given, Mapping) and not all(isinstance(v, Real | str) for v in given):
            raise InputError(f"the values of {name} need labels; give a dict from label to value")
        if len({isinstance(key, str) for key in given}) > 1:  # A coordinate holds one type.
            given = {str(k): given[k] if isinstance(given, Mapping) else k for k in given}
        values = dict(given) if isinstance(given, Mapping) else {value: value for value in given}
        if not values or len(values) < len(given):
            raise InputError(f"{name} needs distinct values, at least one, not {list(given)}")
        if _RESERVED.fullmatch(name):
            raise InputError(f"results use the name {name!r}; rename that setting to sweep it")
        if len(values) == 1:
            (fixed[name],) = values.values()
        else:
            grid[name] = values
    return fixed, grid


def seed_range(seeds: int | range) -> range:
    if not isinstance(seeds, range):
        check_count("seeds", seeds)
        return range(seeds)
    if seeds.step != 1 or not 0 <= seeds.start < seeds.stop <= 2**31 - 1:
        raise InputError(
            f"seeds must be A:B with 0 <= A < B < 2**31, not {seeds.start}:{seeds.stop}"
        )
    return seeds
