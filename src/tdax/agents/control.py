"""Sarsa: a TD rule on state-action features, with an epsilon-greedy policy."""

import contextlib
from collections.abc import Callable
from numbers import Real
from typing import Any, Self, cast

import jax
import jax.numpy as jnp
import numpy as np

from tdax.agents.exploration import any_of, candidates, own_uniform
from tdax.agents.linear import LinearAgent, LinearState
from tdax.agents.tiles import tile_code
from tdax.core.agent import Metrics, Step
from tdax.core.errors import InputError
from tdax.core.flow import computed_once
from tdax.core.problem import Obs, Problem
from tdax.core.settings import Default, internal, static
from tdax.envs.finite import FiniteMDP
from tdax.updates.correction import Correction
from tdax.updates.learner import Learner, State, Transition, Wrapper
from tdax.updates.rules import TD, TrueOnlineTD
from tdax.updates.vectors import Features, Sparse, dot, for_action, overwrite

MAX_WEIGHTS = 10**8


class Control(Learner):
    """Mixed into a rule, makes it act epsilon-greedily and learn action values.

    Attributes:
        tilings: The number of tile grids; 8 unless the problem has its own.
        tiles: Tiles in each dimension of a grid; 4 unless the problem has its own.
        bounds: `(low, high)` of the observation. By default those of its space.
        features: Replaces tile coding: maps an observation to a `[d]` array or a `Sparse`.
    """

    epsilon: float = Default(0.1)
    tilings: int | None = static(None)
    tiles: int | None = static(None)
    bounds: Any = static(None)
    features: Callable[[jax.Array], Features] | None = static(None)
    one_step: bool = internal(False)
    learns_action_values = True


class Sarsa(Control, TD):
    """Sarsa and Sarsa(λ) with replacing traces (Singh and Sutton, 1996)."""

    def init(self, x: Features) -> State:
        return {"w": jnp.zeros(x.size)} if self.one_step else super().init(x)

    def trace(self, e: jax.Array, t: Transition) -> jax.Array:
        return t.rho * overwrite(self.gamma * self.lam * e, t.x)


def _learns_as_sarsa(learner: Learner) -> bool:
    """Whether its trace does nothing at `lam = 0`, as a subclass's might."""
    methods = "init", "update", "trace", "td_error", "end_episode"
    return all(getattr(type(learner), name, None) is getattr(Sarsa, name) for name in methods)


class TrueOnlineSarsa(Control, TrueOnlineTD):
    """True online Sarsa(λ) (van Seijen and Sutton, 2014)."""


class Controller(LinearAgent):
    """Chooses the next action before it updates, at a time limit too."""

    @property
    def policy(self) -> Control:
        return cast(Control, self.learner.core)

    def bind(self, problem: Problem) -> Self:
        # A trace costs O(d) a step, so lam = 0 gets a program of its own.
        lam = self.policy.settings().get("lam")
        one_step = isinstance(lam, Real) and lam == 0 and _learns_as_sarsa(self.policy)
        # Static fields are compared with ==, which arrays do not answer.
        bounds = jax.tree.map(lambda bound: np.asarray(bound).tolist(), self.policy.bounds)
        learner = _replace_in(self.learner, Control, one_step=one_step, bounds=bounds)
        learner = _replace_in(learner, Correction, max_steps=problem.max_steps)
        return self.replace(problem=problem, learner=learner)

    def features(self, obs: Obs) -> Features:
        problem, policy = self.problem, self.policy
        if policy.features is not None:
            return _checked(policy.features(obs))
        if problem.is_index(obs):
            return problem.encode(obs)
        flat = problem.encode(obs).ravel()
        tilings, tiles = cast(int, policy.tilings), cast(int, policy.tiles)
        if tilings * (tiles + 1) ** flat.size * problem.num_actions > MAX_WEIGHTS:
            raise InputError(
                f"tile coding the {flat.size} dimensions of {problem.name} needs over "
                f"{MAX_WEIGHTS:,} weights; use fewer tiles, give Sarsa features, or use dqn"
            )
        return tile_code(flat, *_bounds(policy, problem), tilings, tiles)

    def init(self, key: jax.Array) -> LinearState:
        action = jnp.int32(0)
        x = for_action(self.features(self.problem.reset(key)[0]), action, self.problem.num_actions)
        first, env = self.learner.init(x), self.problem.env
        if isinstance(env, FiniteMDP) and env.initial_weights.any():
            if self.policy.features is not None:
                raise InputError(
                    f"the initial_weights of {env.name} are for its own features; "
                    "remove them, or the learner's features"
                )
            first["w"] += jnp.asarray(np.tile(env.initial_weights, env.num_actions), float)
        return self.first_state(first, x)

    def values(self, weights: jax.Array, obs: Obs) -> jax.Array:
        return self._values(weights, self.features(obs))

    def _values(self, weights: jax.Array, x: Features) -> jax.Array:
        actions = self.problem.num_actions
        return jax.vmap(lambda a: dot(weights, for_action(x, a, actions)))(jnp.arange(actions))

    def _choose(
        self, state: LinearState, obs: Obs, key: jax.Array
    ) -> tuple[jax.Array, Features, jax.Array]:
        """An action for `obs`, its features, and the values of all actions."""
        x, actions = self.features(obs), self.problem.num_actions
        values, explores = (
            self._values(self.weights(state), x),
            own_uniform(key) < self.policy.epsilon,
        )
        action = computed_once(any_of(candidates(values, explores), key))
        return action, for_action(x, action, actions), values

    def start_episode(self, state: LinearState, obs: Obs, key: jax.Array) -> LinearState:
        action, x, _ = self._choose(state, obs, key)
        return state._replace(x=x, action=action)

    def update(self, state: LinearState, step: Step, key: jax.Array) -> tuple[LinearState, Metrics]:
        action, next_x, values = self._choose(state, step.next_obs, key)
        t = self.transition(state, step, next_x, 1.0)
        return self.learn(state, t, step, action), {"value": abs(values).max()}


def _replace_in(learner: Learner, kind: type, **fields: Any) -> Learner:
    """`learner`, with `fields` replaced in each layer of that `kind`."""
    own = fields if isinstance(learner, kind) else {}
    if not isinstance(learner, Wrapper):
        return learner.replace(**own)
    return learner.replace(learner=_replace_in(learner.learner, kind, **fields), **own)


def _checked(x: Features) -> Features:
    if isinstance(x, Sparse):
        index = jnp.asarray(x.index, jnp.int32).ravel()
        # An index outside the table would silently move another weight; NaN flags the run.
        inside = jnp.all((index >= 0) & (index < x.size))
        return Sparse(
            index.astype(jnp.uint32),
            jnp.where(inside, jnp.asarray(x.value, float), jnp.nan),
            x.size,
        )
    if jnp.ndim(x) != 1:
        raise InputError(f"features must give a vector or a Sparse, not shape {jnp.shape(x)}")
    return jnp.asarray(x, float)


def _bounds(policy: Control, problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    given = (-np.inf, np.inf) if policy.bounds is None else policy.bounds
    if policy.bounds is None:
        # Not every space is a box, and some environments fail to build theirs.
        with contextlib.suppress(AttributeError, TypeError), jax.ensure_compile_time_eval():
            space = problem.env.observation_space(problem.params)
            given = space.low, space.high
    try:
        low, high = (
            np.broadcast_to(np.asarray(b, float), problem.obs_shape).ravel() for b in given
        )
    except TypeError, ValueError:
        raise InputError(f"bounds must be (low, high), each of shape {problem.obs_shape}") from None
    if not (np.all(low < high) and np.all(high - low < 1e30)):
        raise InputError(
            f"tile coding on {problem.name} needs finite bounds with low < high; "
            "give Sarsa bounds=(low, high) or features, or use dqn"
        )
    return low, high
