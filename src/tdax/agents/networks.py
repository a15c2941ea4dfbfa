"""The networks that hold action values."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from tdax.agents.modules import NNX, Linen, Variables, adapt
from tdax.core.agent import ForProblem
from tdax.core.errors import InputError
from tdax.core.flow import PyTree
from tdax.core.settings import internal, number, static
from tdax.updates.q_learning import Params

_MOST_DEVIATIONS = 10  # A rare input, such as a pixel that is seldom lit, must not swamp the rest.


class MLP(nn.Module):
    """ReLU layers on `[batch, ...]` inputs, which are flattened; gives `[batch, outputs]`."""

    outputs: int
    width: int = 64
    depth: int = 2
    layer_norm: bool = False
    leak: float = 0.0

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        x = x.reshape(len(x), -1)
        for _ in range(self.depth):
            x = nn.Dense(self.width, param_dtype=x.dtype)(x)
            if self.layer_norm:
                x = nn.LayerNorm(param_dtype=x.dtype)(x)
            x = nn.leaky_relu(x, self.leak) if self.leak else nn.relu(x)
        return nn.Dense(self.outputs, param_dtype=x.dtype)(x)


class QNetwork(ForProblem):
    """Action values from a flax network. A subclass may also keep statistics of its inputs.

    Attributes:
        width: Units in each hidden layer of the default network.
        depth: Its hidden layers.
        network: In its place, a flax module from `[n, *obs_shape]` to `[n, actions]`: a linen one,
            or a function of any of `obs_shape`, `actions` and `rngs` that makes one of either kind.
    """

    width: int = static(64)
    depth: int = static(2, low=0)
    network: Any = static(None)
    # In training mode: the key for dropout, and a list that gets each pass's batch statistics.
    training: tuple[jax.Array, list[Variables]] | None = internal()

    @property
    def default_module(self) -> nn.Module:
        return MLP(self.problem.num_actions, self.width, self.depth)

    @property
    def _module(self) -> Linen | NNX:
        return adapt(self.default_module if self.network is None else self.network, self.problem)

    def init(self, key: jax.Array) -> tuple[Params, PyTree]:
        """The first variables and statistics."""
        shape, actions = self.problem.obs_shape, self.problem.num_actions
        variables = self._module.init(key, obs := jnp.zeros((1, *shape)))
        values, _ = jax.eval_shape(self._module.apply, variables, obs, None)
        if jnp.shape(values) != (1, actions) or "params" not in variables:
            raise InputError(
                f"network must hold params, and map [n, {', '.join(map(str, shape))}] to "
                f"[n, {actions}] on {self.problem.name}; "
                f"it gave {list(jnp.shape(values))} for n = 1"
            )
        return variables, None

    def observe(self, statistics: PyTree, obs: jax.Array, count: jax.Array) -> PyTree:
        """The statistics after the `count`-th encoded observation."""
        return statistics

    def apply(self, params: Params, statistics: PyTree, obs: jax.Array) -> jax.Array:
        """The `[n, actions]` values of `n` encoded observations."""
        key, passes = self.training or (None, [])
        values, changed = self._module.apply(params, obs, key)
        passes.append(changed)
        return values


class Moments(NamedTuple):
    mean: jax.Array
    variance: jax.Array


class ScaledQNetwork(QNetwork):
    """A `QNetwork` with standardised inputs, layer norm and scaled outputs.

    Attributes:
        input_scale: The deviation that each input is scaled to. 0 leaves inputs raw.
        value_scale: Multiplies the network's outputs, so that they reach large values sooner.
        layer_norm: Whether the default network normalises its hidden layers.
    """

    input_scale: float = number(0.05)
    value_scale: float = number(20.0)
    layer_norm: bool = static(True)

    @property
    def default_module(self) -> nn.Module:
        return MLP(self.problem.num_actions, self.width, self.depth, self.layer_norm)

    def init(self, key: jax.Array) -> tuple[Params, Moments]:
        zeros = jnp.zeros(self.problem.obs_shape).ravel()
        return super().init(key)[0], Moments(zeros, zeros)

    def observe(self, statistics: Moments, obs: jax.Array, count: jax.Array) -> Moments:
        mean, variance = statistics
        gap, rate = obs.ravel() - mean, 1 / count
        # Not as a product with 1 - rate, whose rounding is a bias after a million steps.
        return Moments(mean + rate * gap, variance + rate * ((1 - rate) * gap**2 - variance))

    def apply(self, params: Params, statistics: Moments, obs: jax.Array) -> jax.Array:
        flat = obs.reshape(len(obs), -1)
        deviations = (flat - statistics.mean) * jax.lax.rsqrt(statistics.variance + 1e-20)
        scaled = self.input_scale * jnp.clip(deviations, -_MOST_DEVIATIONS, _MOST_DEVIATIONS)
        inputs = jnp.where(self.input_scale > 0, scaled, flat).reshape(obs.shape)
        return self.value_scale * super().apply(params, statistics, inputs)
