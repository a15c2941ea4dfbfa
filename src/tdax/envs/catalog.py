"""Problems by name, with the papers' settings."""

import dataclasses
import functools
from typing import Any

import gymnax
import jax
import numpy as np
from gymnax.environments.classic_control import acrobot, cartpole, mountain_car
from gymnax.wrappers.purerl import GymnaxWrapper

from tdax.core.errors import InputError, unknown
from tdax.core.problem import Problem
from tdax.envs import chains
from tdax.envs.finite import FiniteMDP

_FINITE = {
    "boyan-chain": (chains.boyan_chain, {"alpha": 0.5, "eta": 0.25, "beta": 0.1}),
    "random-walk": (chains.random_walk, {"alpha": 0.01, "eta": 0.005, "beta": 1e-3, "lam": 0.6}),
    "continuing-chain": (chains.continuing_chain, {"alpha": 0.01, "beta": 0.01}),
    "continuing-chain-cut": (lambda: chains.continuing_chain(True), {"alpha": 0.01, "beta": 0.01}),
    "baird": (chains.baird, {"alpha": 0.005, "eta": 0.05}),
}

# Name: the gymnax id, the time limit and the reward for failing.
_PAPERS = {
    "cartpole-atdmc": ("CartPole-v1", 200, None),
    "mountain-car-atdmc": ("MountainCar-v0", 5000, None),
    "cartpole-grl": ("CartPole-v1", 500, -100.0),
    "mountain-car-grl": ("MountainCar-v0", 1000, None),
}

_KNOWN: dict[type, dict[str, Any]] = {
    cartpole.CartPole: {
        "survival": True,
        "state_of": lambda s: cartpole.EnvState(0, *s),
        "linear_defaults": dict(
            alpha=0.025, beta=5e-4, gamma=0.99, lam=0.0, epsilon=0.08, tilings=16, tiles=4,
            bounds=((-2.4, -2, -0.21, -1.5), (2.4, 2, 0.21, 1.5)),
        ),
    },
    acrobot.Acrobot: {"survival": False},
    mountain_car.MountainCar: {
        "survival": False,
        "state_of": lambda s: mountain_car.EnvState(0, *s),
        "linear_defaults": dict(
            alpha=0.1, beta=1e-4, gamma=1.0, lam=0.9, epsilon=0.0, tilings=8, tiles=8,
            bounds=((-1.2, -0.07), (0.5, 0.07)),
        ),
    },
}  # fmt: skip

NAMES = (*_FINITE, *_PAPERS)


def make_problem(env: Any, max_steps: int | None = None) -> Problem:
    """The problem for a name, a gymnax environment, an `(env, params)` pair or a `Problem`.

    `max_steps` replaces the time limit.
    """
    if isinstance(env, str):
        return _named(env, max_steps)
    if not isinstance(env, Problem):
        env, params = env if isinstance(env, tuple) else (env, getattr(env, "default_params", None))
        if params is None:
            raise InputError(f"env must be a name or a gymnax environment instance, not {env!r}")
        if isinstance(env, type):
            raise InputError(f"env is the class {env.__name__}; pass an instance: {env.__name__}()")
        own = not type(env).__module__.startswith("gymnax.")
        if own and params.max_steps_in_episode == 1 and max_steps is None:
            raise InputError(
                f"{env.name} has gymnax's default time limit of 1 step; "
                "set max_steps_in_episode in its params, or give max_steps"
            )
        env = Problem(env.name, env, params, **_known(env, params))
    # A copy, so that nothing which was worked out before an edit to the environment is kept.
    return dataclasses.replace(env) if max_steps is None else env.with_max_steps(max_steps)


@functools.lru_cache(maxsize=64, typed=True)
def built_in_problem(name: str, max_steps: int | None) -> Problem:
    """The same object for the same name, so that studies share its programs. Not for users."""
    return dataclasses.replace(_named(name, max_steps), built_in=True)


def _known(env: Any, params: Any) -> dict[str, Any]:
    """What tdax knows of `env`, or as much as still holds of the environment that it wraps."""
    if not isinstance(env, GymnaxWrapper):
        inherited = [_KNOWN[kind]["survival"] for kind in type(env).__mro__ if kind in _KNOWN]
        return _KNOWN.get(type(env), {"survival": inherited[0]} if inherited else {})
    known = {name: value for name, value in _known(env._env, params).items() if name != "state_of"}
    if "linear_defaults" in known:  # They hold bounds for the observations.
        with jax.ensure_compile_time_eval():
            seen = (each.reset(jax.random.key(0), params)[0] for each in (env, env._env))
            if not np.array_equal(*seen):
                del known["linear_defaults"]
    return known


def _named(name: str, max_steps: int | None) -> Problem:
    if name in _FINITE:
        build, defaults = _FINITE[name]
        mdp: FiniteMDP = build()
        problem = Problem(name, mdp, mdp.default_params, linear_defaults=defaults)
    elif name in _PAPERS:
        gymnax_id, limit, failure_reward = _PAPERS[name]
        env, params = gymnax.make(gymnax_id)
        params = params.replace(max_steps_in_episode=limit)
        problem = Problem(name, env, params, failure_reward, **_KNOWN[type(env)])
    elif name in gymnax.registered_envs:
        with jax.ensure_compile_time_eval():  # The first call may come from inside a user's jit.
            problem = make_problem(gymnax.make(name))
    else:
        raise unknown("environment", name, [*NAMES, *gymnax.registered_envs])
    return make_problem(problem, max_steps)
