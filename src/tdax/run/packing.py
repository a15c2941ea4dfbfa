"""A block's runs as plain bytes, which hold no code and come back bit for bit."""

import jax
import numpy as np

from tdax.core.problem import is_key
from tdax.run.loop import Run


def pack(runs: Run) -> np.ndarray:
    """A row of bytes for each run."""
    return np.concatenate([_bytes(_numbers(leaf)) for leaf in jax.tree.leaves(runs)], 1)


def unpack(rows: np.ndarray, like: Run) -> Run:
    """The runs that `rows` hold, with the shapes, types and device of `like`."""
    leaves, start = [], 0
    for leaf in jax.tree.leaves(like):
        numbers = _numbers(leaf)
        end = start + numbers[0].nbytes
        own = rows[:, start:end].copy().view(numbers.dtype).reshape(numbers.shape)
        placed, start = jax.device_put(own, leaf.device), end
        leaves.append(
            jax.random.wrap_key_data(placed, dtype=leaf.dtype) if is_key(leaf) else placed
        )
    return jax.tree.unflatten(jax.tree.structure(like), leaves)


def _numbers(leaf: jax.Array) -> np.ndarray:
    return np.asarray(jax.random.key_data(leaf) if is_key(leaf) else leaf)


def _bytes(numbers: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(numbers).reshape(len(numbers), -1).view(np.uint8)
