"""The agent of linear control: a rule on state-action features, with an epsilon-greedy policy."""

from numbers import Real
from typing import Any, Self, cast

import jax
import jax.numpy as jnp
import numpy as np

from tdax.agents.exploration import any_of, candidates, own_uniform
from tdax.agents.features import default_features, sample_of
from tdax.agents.linear import LinearAgent, LinearState
from tdax.agents.sarsa import Control, QLearning, Sarsa
from tdax.core.agent import Metrics, Step
from tdax.core.errors import InputError
from tdax.core.flow import computed_once
from tdax.core.problem import Obs, Problem
from tdax.core.spaces import bare, forbid
from tdax.core.tables import lookup
from tdax.envs.finite import FiniteMDP
from tdax.updates.auto import Auto
from tdax.updates.correction import Correction
from tdax.updates.learner import Learner, Wrapper
from tdax.updates.vectors import (
    Features,
    Sparse,
    dense,
    dot,
    for_action,
    for_policy,
)


class Controller(LinearAgent):
    """Chooses the next action before it updates, at a time limit too."""

    @property
    def policy(self) -> Control:
        return cast(Control, self.learner.core)

    def bind(self, problem: Problem) -> Self:
        # A trace costs O(d) a step, so lam = 0 gets a program of its own.
        lam = self.policy.settings().get("lam")
        one_step = isinstance(lam, Real) and lam == 0 and _learns_as_sarsa(self.policy)
        one_step &= not any(
            "lam" in getattr(layer, "chosen", ()) for layer in _layers(self.learner)
        )
        # Static fields are compared with ==, which arrays do not answer.
        bounds = jax.tree.map(lambda bound: np.asarray(bound).tolist(), self.policy.bounds)
        learner = _replace_in(self.learner, Control, one_step=one_step, bounds=bounds)
        learner = _replace_in(learner, Correction, max_steps=problem.max_steps)
        if isinstance(self.policy, QLearning) and any(
            isinstance(x, Correction) for x in _layers(learner)
        ):
            raise InputError(
                "Q-learning takes no correction, since an episode's returns are not those of its "
                "greedy policy; use expected-sarsa"
            )
        if self.policy.draw and not self.policy.features:
            raise InputError("draw makes the second argument of features; give features as well")
        return self.replace(problem=problem, learner=learner).for_seed(0)

    @property
    def draws_with(self) -> object:
        env = self.problem.env
        own = self.policy.features or not isinstance(env, FiniteMDP)
        return self.policy.draw if own else env.draw

    def for_seed(self, seed: int) -> Self:
        agent = self
        if self.policy.draw:
            drawn = self.policy.draw(np.random.default_rng(seed))
            agent = self.replace(drawn=jax.tree.map(lambda x: np.asarray(x, float), drawn))
        elif self.draws_with:
            agent = self.replace(drawn=self.problem.env.features_of(seed))
        if not any(isinstance(layer, Auto) for layer in _layers(self.learner)):
            return agent
        if (table := agent._some_features()) is None:
            return agent
        return agent.replace(
            learner=self.learner.for_features(np.tile(table, self.problem.num_actions))
        )

    def _some_features(self) -> np.ndarray | None:
        """Those of every state, or of points within the bounds, if either is known."""
        if isinstance(env := self.problem.env, FiniteMDP) and not self.policy.features:
            return self.drawn if self.draws_with else env.features
        if (
            not self.policy.features
            or (points := sample_of(self.problem, self.policy.bounds)) is None
        ):
            return None
        with jax.ensure_compile_time_eval():
            return np.asarray(jax.vmap(lambda obs: dense(self.features(obs)))(points))

    def features(self, obs: Obs) -> Features:
        problem, policy = self.problem, self.policy
        if policy.features is not None:
            drawn = [jax.tree.map(jnp.asarray, self.drawn)] if self.draws_with else []
            return _checked(policy.features(bare(obs), *drawn))
        if self.draws_with:
            return lookup(self.drawn, obs)
        # A user's rule may count on the dense vector that a numbered state has.
        numbered = [(part.discrete, part.low.shape) for part in problem.parts] == [(True, ())]
        if isinstance(problem.env, FiniteMDP) or (numbered and not self.learner.built_in):
            return problem.encode(obs)
        tilings, tiles = cast(int, policy.tilings), cast(int, policy.tiles)
        return default_features(problem, obs, tilings, tiles, policy.bounds)

    def init(self, key: jax.Array) -> LinearState:
        action = jnp.int32(0)
        x = for_action(self.features(self.problem.blank_obs()), action, self.problem.num_actions)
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
        return forbid(self._values(weights, self.features(obs)), obs)

    def _values(self, weights: jax.Array, x: Features) -> jax.Array:
        actions = self.problem.num_actions
        return jax.vmap(lambda a: dot(weights, for_action(x, a, actions)))(jnp.arange(actions))

    def _choose(self, values: jax.Array, key: jax.Array) -> jax.Array:
        explores = own_uniform(key) < self.policy.epsilon
        return computed_once(any_of(candidates(values, explores), key))

    def start_episode(self, state: LinearState, obs: Obs, key: jax.Array) -> LinearState:
        action = self._choose(self.values(self.weights(state), obs), key)
        x = for_action(self.features(obs), action, self.problem.num_actions)
        return state._replace(x=x, action=action)

    def update(self, state: LinearState, step: Step, key: jax.Array) -> tuple[LinearState, Metrics]:
        x = self.features(step.next_obs)
        raw = self._values(self.weights(state), x)
        action = self._choose(values := forbid(raw, step.next_obs), key)
        t = self.transition(state, step, for_action(x, action, self.problem.num_actions), 1.0)
        if (chances := self.policy.target_policy(values)) is None:
            return self.learn(state, t, step, action), {"value": abs(raw).max()}
        expected = self.transition(state, step, for_policy(x, chances), 1.0)
        state = self.learn(state, expected, step, action)
        # A trace reaches no further than an action that the target policy would never take.
        traces = state.learner.keys() & self.policy.traces
        cut = {name: state.learner[name] * (chances[action] > 0) for name in traces}
        return state._replace(learner=state.learner | cut, x=t.next_x), {"value": abs(raw).max()}


def _learns_as_sarsa(learner: Learner) -> bool:
    """Whether its trace does nothing at `lam = 0`, as a subclass's might."""
    methods = "init", "update", "trace", "td_error", "end_episode"
    return all(getattr(type(learner), name, None) is getattr(Sarsa, name) for name in methods)


def _layers(learner: Learner) -> list[Learner]:
    return [learner, *(_layers(learner.learner) if isinstance(learner, Wrapper) else ())]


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
