"""Linear control: a TD rule on state-action features, with an epsilon-greedy policy."""

from collections.abc import Callable
from numbers import Real
from typing import Any, Self, cast

import jax
import jax.numpy as jnp
import numpy as np

from tdax.agents.exploration import any_of, candidates, own_uniform
from tdax.agents.features import default_features, sample_of
from tdax.agents.linear import LinearAgent, LinearState
from tdax.core.agent import Metrics, Step
from tdax.core.errors import InputError
from tdax.core.flow import PyTree, computed_once
from tdax.core.problem import Obs, Problem
from tdax.core.settings import Default, internal, static
from tdax.core.spaces import bare, forbid
from tdax.core.tables import lookup
from tdax.envs.finite import FiniteMDP
from tdax.updates.auto import Auto
from tdax.updates.correction import Correction
from tdax.updates.learner import Learner, State, Transition, Wrapper
from tdax.updates.rules import TD, Stepped, TrueOnlineTD
from tdax.updates.vectors import (
    Features,
    Sparse,
    add,
    dense,
    dot,
    for_action,
    for_policy,
    overwrite,
)


class Control(Learner):
    """Mixed into a rule, makes it act epsilon-greedily and learn action values.

    Attributes:
        tilings: The number of tile grids; 8 unless the problem has its own.
        tiles: Tiles in each dimension of a grid; 4 unless the problem has its own.
        bounds: `(low, high)` of the observation. By default those of its space.
        features: Replaces tile coding: maps an observation to a `[d]` array or a `Sparse`.
        draw: Draws arrays of floats for each seed from a NumPy generator, such as a random basis.
            `features` gets them as its second argument.
    """

    epsilon: float = Default(0.1)
    tilings: int | None = static(None)
    tiles: int | None = static(None)
    bounds: Any = static(None)
    features: Callable[..., Features] | None = static(None)
    draw: Callable[[np.random.Generator], PyTree] | None = static(None)
    one_step: bool = internal(False)
    learns_action_values = True

    def target_policy(self, values: jax.Array) -> jax.Array | None:
        """The chance of each next action in the TD target. None takes the one that was chosen."""
        return None


class Sarsa(Control, TD):
    """Sarsa and Sarsa(λ) with replacing traces (Singh and Sutton, 1996)."""

    def init(self, x: Features) -> State:
        return {"w": jnp.zeros(x.size)} if self.one_step else super().init(x)

    def trace(self, e: jax.Array, t: Transition) -> jax.Array:
        return t.rho * overwrite(self.gamma * self.lam * e, t.x)


class ExpectedSarsa(Sarsa):
    """Expected Sarsa (van Seijen et al., 2009): the target averages over the policy's actions."""

    def target_policy(self, values: jax.Array) -> jax.Array:
        allowed, best = candidates(values, True), candidates(values, False)
        return self.epsilon * allowed / allowed.sum() + (1 - self.epsilon) * best / best.sum()


class QLearning(Sarsa):
    """Q-learning and Q(λ) (Watkins, 1989), whose trace is cut at an action that is not greedy."""

    def target_policy(self, values: jax.Array) -> jax.Array:
        best = candidates(values, False)
        return best / best.sum()


class NStepSarsa(Control, Stepped):
    """Sarsa on returns of `n_step` rewards (Sutton and Barto, 2018, section 7.2)."""

    n_step: int = static(4)
    follows_a_direction = False  # An episode's end makes several updates in turn.

    def init(self, x: Features) -> State:
        xs = jax.tree.map(lambda a: jnp.stack([jnp.zeros_like(a)] * self.n_step), x)
        return {
            "w": jnp.zeros(x.size),
            "xs": xs,
            "rewards": jnp.zeros(self.n_step),
            "held": jnp.int32(0),
        }

    def update(self, s: State, t: Transition) -> State:
        xs, rewards = jax.tree.map(
            lambda old, new: jnp.concatenate([old[1:], jnp.asarray(new)[None]]),
            (s["xs"], s["rewards"]),
            (t.x, t.reward),
        )
        s = s | {"xs": xs, "rewards": rewards, "held": jnp.minimum(s["held"] + 1, self.n_step)}
        return self._learn(s, 0, t.next_x)

    def end_episode(self, s: State, next_x: Features) -> State:
        s = jax.lax.fori_loop(1, self.n_step, lambda place, s: self._learn(s, place, next_x), s)
        return s | {"held": jnp.int32(0)}

    def _learn(self, s: State, place: jax.Array | int, next_x: Features) -> State:
        """Updates the step at that place among the latest, if it is of this episode."""
        x, later = jax.tree.map(lambda xs: xs[place], s["xs"]), jnp.arange(self.n_step) - place
        G = jnp.where(later >= 0, self.gamma ** jnp.maximum(later, 0), 0) @ s["rewards"]
        G += self.gamma ** (self.n_step - place) * dot(s["w"], next_x)
        held = self.n_step - place <= s["held"]
        return s | {"w": add(s["w"], held * self.alpha * (G - dot(s["w"], x)), x)}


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
