"""The networks that hold action values."""

from typing import Any, NamedTuple, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from tdax.agents.modules import NNX, Linen, Variables, adapt
from tdax.core.agent import ForProblem, Step
from tdax.core.errors import InputError
from tdax.core.flow import PyTree, computed_once
from tdax.core.problem import Problem
from tdax.core.settings import Default, internal, number, static
from tdax.updates.q_learning import Params

_MOST_DEVIATIONS = 10  # A rare input, such as a pixel that is seldom lit, must not swamp the rest.


class MLP(nn.Module):
    """ReLU layers on `[batch, ...]` inputs, which are flattened; gives `[batch, outputs]`."""

    outputs: int
    width: int = 64
    depth: int = 2
    layer_norm: bool = False
    leak: float = 0.0
    dueling: bool = False

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        x = x.reshape(len(x), -1)
        for _ in range(self.depth):
            x = nn.Dense(self.width, param_dtype=x.dtype)(x)
            if self.layer_norm:
                x = nn.LayerNorm(param_dtype=x.dtype)(x)
            x = nn.leaky_relu(x, self.leak) if self.leak else nn.relu(x)
        if not self.dueling:
            return nn.Dense(self.outputs, param_dtype=x.dtype)(x)
        # A value for the state, and each action's gain on it (Wang et al., 2016). Both start small.
        x = nn.Dense(
            self.outputs + 1, kernel_init=nn.initializers.normal(0.01), param_dtype=x.dtype
        )(x)
        return x[:, :1] + x[:, 1:] - x[:, 1:].mean(1, keepdims=True)


class GridNetwork(nn.Module):
    """One layer of 3x3 filters on `[batch, rows, columns, channels]`, and then an `MLP`'s layers.

    This is the network of Young and Tian (2019). Up to the first dense layer it keeps the batch on
    the last axis, where a CPU's vector instructions span it.
    """

    dense: MLP
    filters: int = 16
    filter_norm: bool = False

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        n, kind, he = len(x), x.dtype, nn.initializers.he_normal()
        cells = np.arange(x[0].size).reshape(x.shape[1:])
        windows = np.lib.stride_tricks.sliding_window_view(cells, (3, 3), (0, 1))
        places = windows.transpose(3, 4, 2, 0, 1).ravel()
        patches = computed_once(x.reshape(n, -1).T)[places].reshape(9 * x.shape[-1], -1)
        by_row = nn.initializers.he_normal(in_axis=-1, out_axis=-2)
        filters = self.param("filters", by_row, (self.filters, len(patches)), kind)
        x = filters @ patches + self.param("bias", nn.initializers.zeros, (self.filters, 1), kind)
        if self.filter_norm:
            x = nn.LayerNorm(reduction_axes=0, feature_axes=0, param_dtype=kind)(x)
        x = nn.relu(x).reshape(-1, n)
        if not self.dense.depth:
            return self.dense(x.T)
        x = nn.DenseGeneral(self.dense.width, axis=0, kernel_init=he, param_dtype=kind)(x)
        x = nn.relu(nn.LayerNorm(param_dtype=kind)(x) if self.dense.layer_norm else x)
        return self.dense.copy(depth=self.dense.depth - 1, parent=self, name="rest")(x)


class QNetwork(ForProblem):
    """Action values from a flax network. A subclass may also keep statistics of its inputs.

    Attributes:
        width: Units in each dense hidden layer of the default network: 64, or 128 after filters.
        depth: Those layers: 2, or 1 after filters.
        filters: Of a 3x3 convolution before them: 16 on a grid, and otherwise 0 for none.
        layer_norm: Whether the default network normalises its dense hidden layers.
        filter_norm: Whether it normalises each cell's filters too.
        dueling: Whether it ends in a state's value and each action's gain on that.
        network: In its place, a flax module from `[n, *obs_shape]` to `[n, actions]`: a linen one,
            or a function of any of `obs_shape`, `actions` and `rngs` that makes one of either kind.
    """

    width: int | None = static(None)
    depth: int | None = static(None, low=0)
    filters: int | None = static(None, low=0)
    layer_norm: bool = static(False)
    filter_norm: bool = static(False)
    dueling: bool | None = static(None)
    network: Any = static(None)
    # In training mode: the key for dropout, and a list that gets each pass's batch statistics.
    training: tuple[jax.Array, list[Variables]] | None = internal()

    def bind(self, problem: Problem) -> Self:
        if self.filters and not problem.is_grid:
            raise InputError(
                f"filters need observations of shape [rows, columns, channels], and those of "
                f"{problem.name} have {list(problem.obs_shape)}"
            )
        own = super().bind(problem).with_defaults({"filters": 16 * problem.is_grid})
        return own.with_defaults(
            {"width": 128, "depth": 1} if own.filters else {"width": 64, "depth": 2}
        )

    @property
    def default_module(self) -> nn.Module:
        sizes: Any = self.problem.num_actions, self.width, self.depth, self.layer_norm
        dense = MLP(*sizes).clone(dueling=bool(self.dueling))
        return GridNetwork(dense, self.filters, self.filter_norm) if self.filters else dense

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

    def observe_reward(self, statistics: PyTree, step: Step, gamma: float) -> PyTree:
        """The statistics after a step's reward."""
        return statistics

    def unit(self, statistics: PyTree) -> jax.Array | float:
        """The size of value in which the loss is measured."""
        return 1.0

    def apply(self, params: Params, statistics: PyTree, obs: jax.Array) -> jax.Array:
        """The `[n, actions]` values of `n` encoded observations."""
        key, passes = self.training or (None, [])
        values, changed = self._module.apply(params, obs, key)
        passes.append(changed)
        return values


class Moments(NamedTuple):
    mean: jax.Array
    variance: jax.Array
    # The episode's rewards so far, with the earlier ones discounted; and the largest such sum.
    gathered: jax.Array
    largest: jax.Array


class ScaledQNetwork(QNetwork):
    """A `QNetwork` with standardised inputs, layer norm and outputs in the rewards' own unit.

    Attributes:
        input_scale: The deviation that each input is scaled to. 0 leaves inputs raw, as they are
            on a grid unless you set it.
        value_scale: Multiplies the network's outputs. 0 takes `value_share` of the largest
            discounted sum of rewards so far, so that no scale of rewards matters.
    """

    input_scale: float = number(Default(0.05))
    value_scale: float = number(0.0)
    value_share: float = number(0.2)
    layer_norm: bool = static(True)

    def bind(self, problem: Problem) -> Self:
        # Filters are shared by all cells, so the cells must keep one scale.
        on_grids = {"input_scale": 0, "dueling": True}
        return super().bind(problem).with_defaults(on_grids if problem.is_grid else {})

    def init(self, key: jax.Array) -> tuple[Params, Moments]:
        zeros, zero = jnp.zeros(self.problem.obs_shape).ravel(), jnp.zeros(())
        return super().init(key)[0], Moments(zeros, zeros, zero, zero)

    def observe(self, statistics: Moments, obs: jax.Array, count: jax.Array) -> Moments:
        mean, variance, *_ = statistics
        gap, rate = obs.ravel() - mean, 1 / count
        # Not as a product with 1 - rate, whose rounding is a bias after a million steps.
        variance += rate * ((1 - rate) * gap**2 - variance)
        return statistics._replace(mean=mean + rate * gap, variance=variance)

    def observe_reward(self, statistics: Moments, step: Step, gamma: float) -> Moments:
        gathered = gamma * statistics.gathered + step.reward
        return statistics._replace(
            gathered=jnp.where(step.terminated | step.truncated, 0, gathered),
            largest=jnp.maximum(statistics.largest, abs(gathered)),
        )

    def _scale(self, statistics: Moments) -> jax.Array:
        """It is 0 until the first reward, so all actions tie and are taken at random."""
        own = self.value_share * statistics.largest
        return jnp.where(self.value_scale > 0, self.value_scale, own)

    def unit(self, statistics: Moments) -> jax.Array:
        return jnp.where((scale := self._scale(statistics)) > 0, scale, 1)

    def apply(self, params: Params, statistics: Moments, obs: jax.Array) -> jax.Array:
        flat = obs.reshape(len(obs), -1)
        deviations = (flat - statistics.mean) * jax.lax.rsqrt(statistics.variance + 1e-20)
        scaled = self.input_scale * jnp.clip(deviations, -_MOST_DEVIATIONS, _MOST_DEVIATIONS)
        inputs = jnp.where(self.input_scale > 0, scaled, flat).reshape(obs.shape)
        return self._scale(statistics) * super().apply(params, statistics, inputs)
