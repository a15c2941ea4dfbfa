"""Turns whatever a user gives as an environment, with any parameters, into a `Problem`."""

import copy
import dataclasses
import functools
import inspect
import math
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import gymnasium
import gymnax
import jax
import numpy as np
from gymnax.environments.classic_control import cartpole
from gymnax.wrappers.purerl import GymnaxWrapper

from tdax.core.errors import InputError, check_count, describe, unknown
from tdax.core.problem import Problem
from tdax.envs.catalog import FINITE, GYMNASIUM, KNOWN, NAMES, PAPERS, TWINS
from tdax.envs.hosted import HostedProblem, make_gymnasium


def make_problem(env: Any, max_steps: int | None = None, **parameters: Any) -> Problem:
    """The problem for anything that a study takes as one environment.

    That is a name, a `Problem`, a gymnax environment or an `(env, params)` pair, a Gymnasium
    environment, or a class or function that makes any of these.

    `max_steps` replaces the time limit. `parameters` go to what makes the environment, or else
    to gymnax's params. `action_mask=False` ignores the environment's masks. `sticky`
    and `binary` are those of `Problem`.
    """
    use_masks, sticky, binary = (
        parameters.pop(name, None) for name in ("action_mask", "sticky", "binary")
    )
    if isinstance(env, str):
        problem = _named(env, parameters)
    elif callable(env):
        problem = _made_by(env, parameters, max_steps)
    else:
        problem = _with_params(_of_instance(env, max_steps), parameters)
    if use_masks is not None:
        if use_masks not in (0, 1):
            raise InputError(f"env.action_mask must be true or false, not {use_masks!r}")
        problem = dataclasses.replace(problem, use_masks=bool(use_masks))
    if binary is not None:
        problem = dataclasses.replace(problem, binary=bool(binary))
    if sticky is not None:  # A state then holds an action, which no observation shows.
        state_of = None if sticky else problem.state_of
        problem = dataclasses.replace(problem, sticky=sticky, state_of=state_of)
    # A copy, so that nothing which was worked out before an edit to the environment is kept.
    return dataclasses.replace(problem) if max_steps is None else problem.with_max_steps(max_steps)


def is_built_in(env: Any) -> bool:
    """Whether `env` names code that cannot change. A user may register a Gymnasium id anew."""
    return isinstance(env, str) and not env.startswith(GYMNASIUM)


@functools.lru_cache(maxsize=64, typed=True)
def built_in_problem(name: str, max_steps: int | None) -> Problem:
    """The same object for the same name, so that studies share its programs. Not for users."""
    return dataclasses.replace(make_problem(name, max_steps), built_in=True)


def _of_instance(env: Any, max_steps: int | None = None) -> Problem:
    if isinstance(env, Problem):
        return env
    if isinstance(env, gymnasium.Env):
        return _hosted(functools.partial(copy.deepcopy, env), None)
    env, params = env if isinstance(env, tuple) else (env, getattr(env, "default_params", None))
    if params is None:
        raise InputError(f"env must be a name, or a gymnax or Gymnasium environment, not {env!r}")
    own = not type(env).__module__.startswith(("gymnax.", "tdax."))
    if own and params.max_steps_in_episode == 1 and max_steps is None:
        raise InputError(
            f"{env.name} has gymnax's default time limit of 1 step; "
            "set max_steps_in_episode in its params, or give max_steps"
        )
    return Problem(env.name, env, params, **_known(env, params))


def _made_by(
    make: Callable[..., Any], parameters: dict[str, Any], max_steps: int | None
) -> Problem:
    arguments, rest = _split(parameters, make)
    bound = functools.partial(make, **arguments)
    env = _sample(bound)
    problem = (
        _hosted(bound, bound, env)
        if isinstance(env, gymnasium.Env)
        else _of_instance(env, max_steps)
    )
    return _with_params(problem, rest, make)


def _sample(make: Callable[[], Any]) -> Any:
    try:
        return make()
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"the environment could not be made: {describe(error)}") from error


def _hosted(make: Callable[[], gymnasium.Env], source: object, sample: Any = None) -> Problem:
    sample = _sample(make) if sample is None else sample
    problem = HostedProblem.of(make, sample, source)
    known = dict(KNOWN.get(TWINS.get(type(sample.unwrapped).__module__, object), {}))
    known.pop("state_of", None)
    if sample.observation_space is not sample.unwrapped.observation_space:
        known.pop("linear_defaults", None)  # They hold bounds for the observations.
    if all(part.discrete for part in problem.parts):
        known["linear_defaults"] = {"alpha": 0.2}  # A table has one active feature.
    return dataclasses.replace(problem, **known)


def _split(parameters: Mapping[str, Any], make: Callable[..., Any]) -> tuple[dict[str, Any], ...]:
    """The parameters that `make` takes, and the rest."""
    taken = inspect.signature(make).parameters
    any_name = any(each.kind is each.VAR_KEYWORD for each in taken.values())
    arguments = {name: x for name, x in parameters.items() if any_name or name in taken}
    return arguments, {name: x for name, x in parameters.items() if name not in arguments}


def _with_params(
    problem: Problem, values: dict[str, Any], make: Callable[..., Any] = lambda: None
) -> Problem:
    if not values:
        return problem
    fields = vars(problem.params)
    for name, value in values.items():
        if name not in fields and problem.hosted and not problem.source:  # type: ignore[attr-defined]
            raise InputError(f"env.{name} cannot reach an instance; give its class or a function")
        if name not in fields:
            known = [*fields, *inspect.signature(make).parameters]
            raise unknown(f"parameter of {problem.name}", name, known)
        if isinstance(fields[name], Real) and not (
            isinstance(value, Real) and math.isfinite(value)
        ):
            raise InputError(f"env.{name} must be a finite number, not {value!r}")
    if "max_steps_in_episode" in values:
        check_count("env.max_steps_in_episode", values["max_steps_in_episode"])
        problem = problem.with_max_steps(values["max_steps_in_episode"])
    params = problem.params.replace(**values)
    if isinstance(params, cartpole.EnvParams):  # gymnax leaves these to whoever changes a mass.
        total, product = params.masscart + params.masspole, params.masspole * params.length
        params = params.replace(**{"total_mass": total, "polemass_length": product} | values)
    return dataclasses.replace(problem, params=params)


def _known(env: Any, params: Any) -> dict[str, Any]:
    """What tdax knows of `env`, or as much as still holds of the environment that it wraps."""
    if not isinstance(env, GymnaxWrapper):
        inherited = [KNOWN[kind].get("survival") for kind in type(env).__mro__ if kind in KNOWN]
        return KNOWN.get(type(env), {"survival": inherited[0]} if inherited else {})
    known = {n: x for n, x in _known(env._env, params).items() if n not in ("state_of", "binary")}
    if "linear_defaults" in known:  # They hold bounds for the observations.
        with jax.ensure_compile_time_eval():
            seen = (each.reset(jax.random.key(0), params)[0] for each in (env, env._env))
            if not np.array_equal(*seen):
                del known["linear_defaults"]
    return known


def _named(name: str, parameters: dict[str, Any]) -> Problem:
    if name.startswith(GYMNASIUM):
        return _hosted(
            functools.partial(make_gymnasium, name.removeprefix(GYMNASIUM), **parameters),
            parameters,
        )
    if name in FINITE:
        build, defaults = FINITE[name]
        arguments, rest = _split(parameters, build)
        mdp = _sample(functools.partial(build, **arguments))
        problem = Problem(name, mdp, mdp.default_params, linear_defaults=defaults)
        return _with_params(problem, rest, build)
    if name in PAPERS:
        gymnax_id, limit, failure_reward = PAPERS[name]
        env, params = gymnax.make(gymnax_id)
        params = params.replace(max_steps_in_episode=limit)
        return _with_params(
            Problem(name, env, params, failure_reward, **KNOWN[type(env)]), parameters
        )
    if name not in gymnax.registered_envs:
        if name in gymnasium.registry:
            raise InputError(f"{name} is not in gymnax; write {GYMNASIUM}{name} for Gymnasium's")
        raise unknown("environment", name, [*NAMES, *gymnax.registered_envs])
    with jax.ensure_compile_time_eval():  # The first call may come from inside a user's jit.
        made = gymnax.make(name)
        arguments, rest = _split(parameters, kind := type(made[0]))
        problem = _of_instance(gymnax.make(name, **arguments) if arguments else made)
    return _with_params(problem, rest, kind)
