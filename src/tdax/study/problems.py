"""The environments that a study names, as problems."""

import itertools
from collections.abc import Mapping
from typing import Any

from tdax.core.errors import InputError
from tdax.core.names import ENV_SETTING
from tdax.core.problem import Problem
from tdax.envs.making import built_in_problem, is_built_in, make_problem
from tdax.study.grid import split_settings


class Problems:
    """A problem for each environment and each swept value of its parameters."""

    def __init__(self, env: Any, max_steps: int | None, settings: Mapping[str, Any]) -> None:
        own = {name: x for name, x in settings.items() if name.startswith(ENV_SETTING)}
        fixed, self._grid = split_settings(own)
        self._by_label: dict[str, dict[tuple[Any, ...], Problem]] = {}
        for label, each in _listed(env):
            made = {}
            for at in itertools.product(*self._grid.values()):
                swept = {n: self._grid[n][key] for n, key in zip(self._grid, at, strict=True)}
                made[at] = _make(each, max_steps, fixed | swept)
            label = label or next(iter(made.values())).name
            if label in self._by_label:
                raise InputError(f"two environments are called {label!r}; give a dict of labels")
            self._by_label[label] = made
        if not self._by_label:
            raise InputError("there are no environments; give at least one")
        self.labels = list(self._by_label)
        self.is_suite = len(self.labels) > 1
        self.name = ", ".join(self.labels)

    def __iter__(self) -> Any:
        return (problem for made in self._by_label.values() for problem in made.values())

    def at(self, label: str, coordinates: Mapping[str, Any]) -> Problem:
        return self._by_label[label][tuple(coordinates[name] for name in self._grid)]

    def facts(self) -> dict[str, dict[str, float]]:
        """What the analysis needs to know of each environment."""

        def facts(problems: list[Problem]) -> dict[str, float]:
            survival = problems[0].survival  # netCDF has no booleans, and no None.
            return {
                "max_steps": max(problem.max_steps for problem in problems),
                "survival": -1 if survival is None else int(survival),
                "value_bound": max(p.divergence_ratio * (p.reward_scale or 1) for p in problems),
            }

        return {label: facts(list(made.values())) for label, made in self._by_label.items()}


def _listed(env: Any) -> list[tuple[str, Any]]:
    """Each environment, after its label if it has one yet."""
    if isinstance(env, Mapping):
        return [(str(label), each) for label, each in env.items()]
    if isinstance(env, str):
        env = [name.strip() for name in env.split(",") if name.strip()]
    with_params = isinstance(env, tuple) and any(hasattr(x, "max_steps_in_episode") for x in env)
    envs = env if isinstance(env, list | tuple) and not with_params else [env]
    return [(each if isinstance(each, str) else "", each) for each in envs]


def _make(env: Any, max_steps: int | None, settings: dict[str, Any]) -> Problem:
    if is_built_in(env) and not settings:
        return built_in_problem(env, max_steps)
    parameters = {name.removeprefix(ENV_SETTING): value for name, value in settings.items()}
    return make_problem(env, **{"max_steps": max_steps} | parameters)
