"""A gymnax environment with its time limit, reward rule and stable types."""

import dataclasses
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from gymnax.environments import environment, spaces

from tdax.core.errors import InputError, check_count
from tdax.core.flow import PyTree
from tdax.core.tables import Tabulated, lookup

type Obs = PyTree
type EnvState = PyTree

MAX_STEPS = 10**7
# Philox is fast, and gives the same numbers under `vmap`. A few samplers take only threefry.
KEY_KIND, _ORDINARY_KEY_KIND = "philox4x32", "threefry2x32"


class Outcome(NamedTuple):
    obs: Obs
    state: EnvState
    reward: jax.Array
    terminated: jax.Array
    truncated: jax.Array


@dataclasses.dataclass(frozen=True, eq=False)
class Problem:
    """An environment as the agents meet it.

    Attributes:
        name: For titles and result files.
        env: A gymnax environment with discrete actions.
        params: Its parameters, which hold the time limit.
        failure_reward: If given, replaces the reward of a terminating step.
        linear_defaults: Values for the settings that linear learners leave unset.
        survival: Whether long episodes are the good ones. None if that is not known.
        state_of: Rebuilds a state from an observation, for GRL's `source="dynamics"`.
    """

    name: str
    env: Any
    params: Any
    failure_reward: float | None = None
    linear_defaults: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    survival: bool | None = None
    state_of: Callable[[jax.Array], EnvState] | None = None
    # Set on a problem that no user holds, and so cannot change. Its programs may be kept.
    built_in: bool = dataclasses.field(default=False, repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.env.action_space(self.params), spaces.Discrete):
            raise InputError(
                f"{self.name} has continuous actions; choose an environment with discrete ones"
            )
        check_count("max_steps", self.max_steps, high=MAX_STEPS)

    def with_max_steps(self, max_steps: int) -> Problem:
        check_count("max_steps", max_steps, high=MAX_STEPS)
        return dataclasses.replace(self, params=self.params.replace(max_steps_in_episode=max_steps))

    @property
    def max_steps(self) -> int:
        return int(self.params.max_steps_in_episode)

    @property
    def num_actions(self) -> int:
        return int(self.env.action_space(self.params).n)

    @property
    def continuing(self) -> bool:
        """Whether it is one stream that is never reset, and that the time limit only marks off."""
        return isinstance(self.env, Tabulated) and self.env.continuing

    @property
    def reward_scale(self) -> float:
        """The size of the largest reward, or 0 where that is not known."""
        if not isinstance(self.env, Tabulated):
            return 0.0
        return float(max(abs(self.env.rewards).max(), abs(self.failure_reward or 0)))

    @property
    def sums_exactly(self) -> bool:
        """Whether every return is known to be a whole number that float32 holds."""
        if not isinstance(self.env, Tabulated) or self.failure_reward is not None:
            return False
        return not (self.env.rewards % 1).any() and self.reward_scale * self.max_steps <= 2**24

    @property
    def divergence_ratio(self) -> float:
        """A run has diverged once a value is this many times its largest reward."""
        return max(1e6, 100.0 * self.max_steps)

    def reset(self, key: jax.Array) -> tuple[Obs, EnvState]:
        """The first observation and state of an episode."""
        return self._cast(self.env.reset(self._key(key), self.params))

    def step(self, key: jax.Array, state: EnvState, action: jax.Array) -> Outcome:
        """One transition. `obs` is the true next observation even when the episode ends."""
        obs, state, reward, terminated, truncated = self._raw_step(self._key(key), state, action)
        reward = jnp.asarray(reward, float).reshape(())
        terminated = jnp.asarray(terminated, bool).reshape(())
        if self.failure_reward is not None:
            reward = jnp.where(terminated, self.failure_reward, reward)
        return Outcome(*self._cast((obs, state)), reward, terminated, jnp.reshape(truncated, ()))

    def _raw_step(self, key: jax.Array, state: EnvState, action: jax.Array) -> tuple[PyTree, ...]:
        env, params = self.env, self.params
        # gymnax's own `step` draws a reset every time. A wrapper's must not be bypassed, though.
        if getattr(type(env), "step", None) is environment.Environment.step:
            obs, state, reward, terminated, _ = env.step_env(key, state, action, params)
            return obs, state, reward, terminated, env.is_truncated(state, params)
        _, state, reward, terminated, truncated, info = env.step(key, state, action, params)
        return info["final_observation"], state, reward, terminated, truncated

    def _cast(self, pair: tuple[Obs, EnvState]) -> tuple[Obs, EnvState]:
        """`reset` and `step` often disagree on types, which a compiled loop cannot carry."""
        return jax.tree.map(
            lambda leaf, a, b: leaf if is_key(a) else jnp.asarray(leaf, jnp.result_type(a, b)),
            pair,
            *self._probe()[1],
        )

    def _key(self, key: jax.Array) -> jax.Array:
        """`key`, as one of a kind that the environment takes."""
        if self._probe()[0] == KEY_KIND:
            return key
        return jax.random.wrap_key_data(jax.random.key_data(key)[:2], impl=_ORDINARY_KEY_KIND)

    def _probe(self) -> tuple[str, PyTree]:
        """The fastest kind of key that works, and the types that `reset` and `step` give."""

        def both(key: jax.Array) -> PyTree:
            first = self.env.reset(key, self.params)
            return first, self._raw_step(key, first[1], jnp.int32(0))[:2]

        def with_kind(kind: str) -> tuple[str, PyTree]:
            return kind, jax.eval_shape(lambda: both(jax.random.key(0, impl=kind)))

        x64 = jax.config.read("jax_enable_x64")
        if x64 not in self._probed:
            try:
                self._probed[x64] = with_kind(KEY_KIND)
            except NotImplementedError:  # Such as `jax.random.poisson`.
                self._probed[x64] = with_kind(_ORDINARY_KEY_KIND)
        return self._probed[x64]

    @cached_property
    def _probed(self) -> dict[bool, tuple[str, PyTree]]:
        return {}

    def is_index(self, obs: Obs) -> bool:
        """Whether observations like `obs` number the states."""
        scalar = jax.tree_util.all_leaves([obs]) and jnp.ndim(obs) == 0
        return scalar and isinstance(self.env.observation_space(self.params), spaces.Discrete)

    def encode(self, obs: Obs) -> jax.Array:
        """An observation as floats: a finite MDP's features, an index one-hot, a pytree flat."""
        if isinstance(self.env, Tabulated):
            return lookup(self.env.features, obs)
        if not jax.tree_util.all_leaves([obs]):
            return jnp.concatenate([jnp.ravel(x).astype(float) for x in jax.tree.leaves(obs)])
        if self.is_index(obs):
            return jax.nn.one_hot(obs, int(self.env.observation_space(self.params).n), dtype=float)
        return jnp.atleast_1d(jnp.asarray(obs, float))

    def blank_obs(self) -> Obs:
        """Zeros with the shapes and types of an observation."""
        return jax.tree.map(jnp.zeros_like, jax.eval_shape(self.reset, jax.random.key(0))[0])

    @cached_property
    def obs_shape(self) -> tuple[int, ...]:
        """The shape of an encoded observation."""
        return jax.eval_shape(lambda key: self.encode(self.reset(key)[0]), jax.random.key(0)).shape


def is_key(leaf: jax.Array) -> bool:
    return jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
