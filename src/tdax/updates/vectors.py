"""Dense and sparse feature vectors behind the same operations."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from flax import struct
from jax import lax

from tdax.core.errors import InputError


@struct.dataclass
class Sparse:
    """A vector of length `size` that holds `value` (a scalar or `[n]`) at `index` (`[n]`)."""

    index: jax.Array
    value: jax.Array
    size: int = struct.field(pytree_node=False)

    def __mul__(self, factor: jax.Array | float) -> Sparse:
        return Sparse(self.index, self.value * factor, self.size)


type Features = jax.Array | Sparse
# Indexing with `w[index]` would also handle negative indices, at a third of a step's time.
_GATHER = lax.GatherDimensionNumbers((), (0,), (0,))
_SCATTER = lax.ScatterDimensionNumbers((), (0,), (0,))
_IN_BOUNDS = lax.GatherScatterMode.PROMISE_IN_BOUNDS


def _scatter(write: Callable[..., jax.Array], w: jax.Array, x: Sparse) -> jax.Array:
    values = jnp.broadcast_to(x.value, x.index.shape).astype(w.dtype)
    return write(w, x.index[:, None], values, _SCATTER, mode=_IN_BOUNDS)


def _check_size(w: jax.Array, x: Features) -> None:
    shape = (x.size,) if isinstance(x, Sparse) else jnp.shape(x)
    if shape != jnp.shape(w):
        raise InputError(f"features of shape {shape} do not fit weights of shape {jnp.shape(w)}")


def dot(w: jax.Array, x: Features) -> jax.Array:
    """`w . x`, for weights of shape `[d]`."""
    _check_size(w, x)
    if not isinstance(x, Sparse):
        return jnp.sum(w * x)
    active = lax.gather(w, x.index[:, None], _GATHER, (1,), mode=_IN_BOUNDS)
    return jnp.sum(active * x.value) if jnp.ndim(x.value) else jnp.sum(active) * x.value


def add(w: jax.Array, scale: jax.Array | float, x: Features) -> jax.Array:
    """`w + scale * x`, for weights of shape `[d]`."""
    _check_size(w, x)
    if isinstance(x, Sparse):
        return _scatter(lax.scatter_add, w, x * scale)
    return w + scale * x


def overwrite(w: jax.Array, x: Features) -> jax.Array:
    """`w`, with the entries at which `x` is active replaced by those of `x`."""
    if isinstance(x, Sparse):
        return _scatter(lax.scatter, w, x)
    return jnp.where(x != 0, x, w)


def dense(x: Features) -> jax.Array:
    return add(jnp.zeros(x.size), 1, x) if isinstance(x, Sparse) else jnp.asarray(x)


def squared_norm(x: Features) -> jax.Array:
    return total(x * x.value) if isinstance(x, Sparse) else jnp.sum(x * x)


def magnitudes(x: Features) -> Features:
    return Sparse(x.index, abs(x.value), x.size) if isinstance(x, Sparse) else abs(x)


def total(x: Features) -> jax.Array:
    """The sum of the entries of `x`."""
    return jnp.sum(jnp.broadcast_to(x.value, x.index.shape) if isinstance(x, Sparse) else x)


def for_action(x: Features, action: jax.Array, actions: int) -> Features:
    """State-action features: `x` in the block of `action`, and zeros in the other blocks."""
    if isinstance(x, Sparse):
        return Sparse(x.index + action.astype(x.index.dtype) * x.size, x.value, x.size * actions)
    return ((jnp.arange(actions) == action)[:, None] * x).ravel()


def for_policy(x: Features, chances: jax.Array) -> Features:
    """The mean of `for_action` over actions that have these `[actions]` chances."""
    if not isinstance(x, Sparse):
        return jnp.outer(chances, x).ravel()
    blocks = jnp.arange(len(chances), dtype=x.index.dtype)[:, None] * x.size
    values = jnp.outer(chances, jnp.broadcast_to(x.value, x.index.shape))
    return Sparse((blocks + x.index).ravel(), values.ravel(), x.size * len(chances))
