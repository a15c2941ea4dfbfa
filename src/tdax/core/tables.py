"""Looking up and drawing from tables that are known before a run is compiled."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from gymnax.environments import environment
from numpy.typing import ArrayLike, NDArray

type Table = NDArray[Any]


class Tabulated(environment.Environment):
    """An environment that numbers its states, and knows their features and all its rewards."""

    features: Table
    rewards: Table
    continuing: bool
    draw: Callable[[np.random.Generator], ArrayLike] | None = None  # Other seeds' features.


def lookup(table: Table | jax.Array, row: jax.Array | int) -> jax.Array:
    """`table[row]`, without the handling of negative rows, which is half of a small step's time."""
    table = table.astype(jax.dtypes.canonicalize_dtype(table.dtype))
    if isinstance(table, np.ndarray) and (table == table[0]).all():
        return jnp.asarray(table[0])
    return jax.lax.dynamic_index_in_dim(table, jnp.uint32(row), keepdims=False)


def choose(odds: Table, row: jax.Array | int, uniform: jax.Array) -> jax.Array:
    """An index drawn from the probabilities `odds[row]`."""
    if odds.shape[-1] == 1:
        return jnp.int32(0)
    edges = np.cumsum(odds, -1)[..., :-1]
    edges[edges > 1 - 1e-12] = 2  # Rounding must not reach an outcome with no probability.
    return (uniform >= lookup(edges, row)).sum(dtype=jnp.int32)
