"""Tile coding."""

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from tdax.core.errors import InputError
from tdax.updates.vectors import Sparse


def tile_code(obs: jax.Array, low: ArrayLike, high: ArrayLike, tilings: int, tiles: int) -> Sparse:
    """One active tile in each of `tilings` grids, displaced by odd multiples of a unit.

    `obs`, `low` and `high` have shape `[k]`. The result has `tilings * (tiles + 1)**k` entries.
    """
    low, high = np.asarray(low, float), np.asarray(high, float)
    if not jnp.shape(obs) == low.shape == high.shape == (low.size,):
        shapes = jnp.shape(obs), low.shape, high.shape
        raise InputError(f"obs, low and high must each have shape [k], not {shapes}")
    dimension, tiling = np.arange(len(low))[:, None], np.arange(tilings)
    offset = tiling * (2 * dimension + 1) % tilings / tilings
    position = tiles * jnp.clip((obs - low) / (high - low), 0, 1)
    coordinate = (position[:, None] + offset).astype(jnp.int32)
    cells = (tiles + 1) ** len(low)
    index = jnp.sum(coordinate * (tiles + 1) ** dimension, 0) + cells * tiling
    return Sparse(index.astype(jnp.uint32), jnp.ones(()), tilings * cells)
