"""An environment with its time limit, reward rule and stable types."""

import contextlib
import dataclasses
import math
from collections.abc import Callable, Mapping
from functools import cached_property
from numbers import Real
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from gymnax.environments import environment

from tdax.core.errors import InputError, check_count
from tdax.core.flow import PyTree, choose_between
from tdax.core.spaces import Actions, Masked, Part, Space, bare, subspace
from tdax.core.tables import Tabulated, lookup

type Obs = PyTree
type EnvState = PyTree

MAX_STEPS = 10**7
_TRIAL_STEPS = 200
# Philox is fast, and gives the same numbers under `vmap`. A few samplers take only threefry.
KEY_KIND, _ORDINARY_KEY_KIND = "philox4x32", "threefry2x32"


class Outcome(NamedTuple):
    obs: Obs
    state: EnvState
    reward: jax.Array
    terminated: jax.Array
    truncated: jax.Array


class Stuck(NamedTuple):
    """An environment's state with the last action taken, which is at first action 0."""

    state: EnvState
    action: PyTree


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
        use_masks: Whether the environment's action masks, if it has any, bind the agents.
        sticky: The chance that a step repeats the last action in place of the chosen one.
        binary: Whether an observation is one array of zeros and ones, which pools keep as bits.
    """

    name: str
    env: Any
    params: Any
    failure_reward: float | None = None
    linear_defaults: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    survival: bool | None = None
    state_of: Callable[[jax.Array], EnvState] | None = None
    use_masks: bool = True
    sticky: float = 0.0
    binary: bool = False
    # Set on a problem that no user holds, and so cannot change. Its programs may be kept.
    built_in: bool = dataclasses.field(default=False, repr=False)
    hosted: ClassVar[bool] = False  # Whether Python steps it, outside JAX.

    def __post_init__(self) -> None:
        self.actions  # noqa: B018  It refuses continuous ones.
        check_count("max_steps", self.max_steps, high=MAX_STEPS)
        if not isinstance(self.sticky, Real) or not 0 <= self.sticky < 1:
            raise InputError(f"env.sticky must be a chance from 0 to under 1, not {self.sticky!r}")
        if self.binary and (self.hosted or isinstance(self.env, Tabulated)):
            raise InputError(f"env.binary is for gymnax's arrays, which {self.name} does not give")
        if self.sticky and self.masked:
            raise InputError(
                f"{self.name} could have masked a repeated action; leave env.sticky out, "
                "or ignore the masks with env.action_mask=false"
            )

    def with_max_steps(self, max_steps: int) -> Self:
        check_count("max_steps", max_steps, high=MAX_STEPS)
        return dataclasses.replace(self, params=self.params.replace(max_steps_in_episode=max_steps))

    @property
    def max_steps(self) -> int:
        return int(self.params.max_steps_in_episode)

    @cached_property
    def actions(self) -> Actions:
        with jax.ensure_compile_time_eval():
            return Actions(self.env.action_space(self.params), self.name)

    @property
    def num_actions(self) -> int:
        return self.actions.count

    @property
    def masked(self) -> bool:
        """Whether observations come as `Masked`."""
        return self.use_masks and hasattr(self.env, "action_mask")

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
        obs, state = self._cast(self._raw_reset(self._key(key)))
        return obs, Stuck(state, self.actions.decode(jnp.int32(0))) if self.sticky else state

    def step(self, key: jax.Array, state: EnvState, action: jax.Array) -> Outcome:
        """One transition. `obs` is the true next observation even when the episode ends."""
        return self.apply(key, state, self.actions.decode(action))

    def apply(self, key: jax.Array, state: EnvState, action: PyTree) -> Outcome:
        """`step`, for an action in the environment's own form and not by its number."""
        if not self.sticky:
            return self._apply(key, state, action)
        key, sticky_key = jax.random.split(key)
        action = jax.tree.map(lambda x, last: jnp.asarray(x, last.dtype), action, state.action)
        action = choose_between(jax.random.uniform(sticky_key) < self.sticky, state.action, action)
        out = self._apply(key, state.state, action)
        return out._replace(state=Stuck(out.state, action))

    def _apply(self, key: jax.Array, state: EnvState, action: PyTree) -> Outcome:
        obs, state, reward, terminated, truncated = self._raw_step(self._key(key), state, action)
        reward = jnp.asarray(reward, float).reshape(())
        terminated = jnp.asarray(terminated, bool).reshape(())
        if self.failure_reward is not None:
            reward = jnp.where(terminated, self.failure_reward, reward)
        return Outcome(*self._cast((obs, state)), reward, terminated, jnp.reshape(truncated, ()))

    def _raw_reset(self, key: jax.Array) -> tuple[Obs, EnvState]:
        obs, state = self.env.reset(key, self.params)
        return self._with_mask(obs, state, {}), state

    def _raw_step(self, key: jax.Array, state: EnvState, action: PyTree) -> tuple[PyTree, ...]:
        env, params = self.env, self.params
        # gymnax's own `step` draws a reset every time. A wrapper's must not be bypassed, though.
        if getattr(type(env), "step", None) is environment.Environment.step:
            obs, state, reward, terminated, info = env.step_env(key, state, action, params)
            truncated = env.is_truncated(state, params)
        else:
            _, state, reward, terminated, truncated, info = env.step(key, state, action, params)
            obs = info["final_observation"]
        return self._with_mask(obs, state, info or {}), state, reward, terminated, truncated

    def _with_mask(self, obs: Obs, state: EnvState, info: dict[str, PyTree]) -> Obs:
        if self.masked:
            mask = (
                info["action_mask"]
                if "action_mask" in info
                else self.env.action_mask(state, self.params)
            )
            return Masked(obs, jnp.asarray(self.actions.read_mask(mask, self.name)))
        if self.use_masks and "action_mask" in info:
            raise InputError(
                f"{self.name} gives an action_mask, but gymnax's reset has no info to hold the "
                "first one; give it a method action_mask(state, params)"
            )
        return obs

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
            first = self._raw_reset(key)
            return first, self._raw_step(key, first[1], self.actions.decode(jnp.int32(0)))[:2]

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

    @cached_property
    def observation_space(self) -> Space | None:
        # Some environments have none, and some fail to build theirs.
        faults = AttributeError, TypeError, NotImplementedError
        with contextlib.suppress(*faults), jax.ensure_compile_time_eval():
            return self.env.observation_space(self.params)
        return None

    @cached_property
    def parts(self) -> list[Part]:
        """What the space says of an observation's arrays, in the order of `jax.tree.leaves`."""
        leaves = jax.tree.leaves_with_path(bare(jax.eval_shape(self.blank_obs)))
        return [Part.of(subspace(self.observation_space, at)[0], x.shape) for at, x in leaves]

    def parts_of(self, obs: Obs) -> list[tuple[Part, jax.Array]]:
        return list(zip(self.parts, jax.tree.leaves(bare(obs)), strict=True))

    def encode(self, obs: Obs) -> jax.Array:
        """An observation as floats: an MDP's features, discrete parts one-hot, several flat."""
        if isinstance(self.env, Tabulated):
            return lookup(self.env.features, obs)
        pieces = [part.encode(x) for part, x in self.parts_of(obs)]
        if jax.tree_util.all_leaves([bare(obs)]):
            return jnp.atleast_1d(pieces[0])
        return jnp.concatenate([piece.ravel() for piece in pieces])

    def pack(self, obs: Obs) -> PyTree:
        """An observation as a pool keeps it."""
        return jnp.packbits(obs.ravel() > 0) if self.binary else obs

    def unpack(self, kept: PyTree) -> Obs:
        """What `pack` kept, encoded."""
        if not self.binary:
            return self.encode_with_mask(kept)
        bits = jnp.unpackbits(kept, count=math.prod(self.obs_shape))
        return bits.reshape(self.obs_shape).astype(float)

    def encode_with_mask(self, obs: Obs) -> Obs:
        """`encode`, still `Masked` if `obs` is."""
        return obs._replace(obs=self.encode(obs)) if isinstance(obs, Masked) else self.encode(obs)

    @property
    def may_leave_its_space(self) -> bool:
        return not isinstance(self.env, Tabulated) and any(part.discrete for part in self.parts)

    def holds(self, obs: Obs) -> jax.Array:
        """Whether each discrete part of `obs` is one of its space's values."""
        return jnp.array([part.holds(x) for part, x in self.parts_of(obs) if part.discrete]).all()

    def refuse_outside(self, obs: Obs) -> None:
        """Names any value that `holds` would refuse, in one observation or a stack of them."""
        for part, seen in self.parts_of(obs):
            x, low, high = np.broadcast_arrays(np.reshape(seen, (-1, *part.low.shape)), *part[:2])
            for at in map(tuple, np.argwhere(part.discrete & ((x < low) | (x > high)))):
                raise InputError(
                    f"{self.name} gave the observation {x[at]:g}, and its space runs from "
                    f"{low[at]} to {high[at]}; mend the space's size or start"
                )

    def check(self) -> None:
        """Refuses an environment that leaves its space within some random steps."""

        def step(carry: PyTree, key: jax.Array) -> tuple[PyTree, PyTree]:
            (obs, state), keys = carry, jax.random.split(key, 3)
            odds = jnp.log(obs.mask) if self.masked else jnp.zeros(self.num_actions)
            out = self.step(keys[0], state, jax.random.categorical(keys[1], odds).astype(jnp.int32))
            ended = out.terminated | out.truncated
            return choose_between(ended, self.reset(keys[2]), out[:2]), obs

        if self.may_leave_its_space or self.binary:
            keys = jax.random.split(jax.random.key(0), _TRIAL_STEPS)
            seen = jax.jit(lambda: jax.lax.scan(step, self.reset(keys[0]), keys)[1])()
            self.refuse_outside(seen)
            plain = isinstance(seen, jax.Array) and seen.shape[1:] == self.obs_shape
            if self.binary and not (plain and np.isin(seen, (0, 1)).all()):
                raise InputError(
                    f"{self.name} does not give one Box of zeros and ones; leave env.binary out"
                )

    def blank_obs(self) -> Obs:
        """Zeros with the shapes and types of an observation."""
        return jax.tree.map(jnp.zeros_like, jax.eval_shape(self.reset, jax.random.key(0))[0])

    @cached_property
    def obs_shape(self) -> tuple[int, ...]:
        """The shape of an encoded observation."""
        return jax.eval_shape(lambda: self.encode(self.blank_obs())).shape

    @property
    def is_grid(self) -> bool:
        """Whether observations are `[rows, columns, channels]`, with room for a 3x3 filter."""
        return len(self.obs_shape) == 3 and min(self.obs_shape[:2]) >= 3


def is_key(leaf: jax.Array) -> bool:
    return jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
