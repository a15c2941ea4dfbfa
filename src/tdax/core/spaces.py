"""What a gymnax or Gymnasium space says of actions and observations, whichever library it is."""

import contextlib
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tdax.core.errors import InputError
from tdax.core.flow import PyTree

type Space = Any  # The two libraries share no class, and users bring their own.
type Path = tuple[Any, ...]
MAX_ACTIONS = 1024


class Masked(NamedTuple):
    """An observation, and which of the `[actions]` may be taken on it."""

    obs: PyTree
    mask: jax.Array


def bare(obs: PyTree) -> PyTree:
    """`obs` as the environment gave it."""
    return obs.obs if isinstance(obs, Masked) else obs


def forbid(values: jax.Array, obs: PyTree) -> jax.Array:
    """`values`, with minus infinity for each action that may not be taken on `obs`."""
    return jnp.where(obs.mask, values, -jnp.inf) if isinstance(obs, Masked) else values


class Part(NamedTuple):
    """One array of an observation or an action, whose entries lie from `low` to `high`."""

    low: np.ndarray
    high: np.ndarray
    discrete: bool = False

    @classmethod
    def of(cls, space: Space, shape: tuple[int, ...]) -> Part:
        """What `space` says of an array of `shape`: nothing, if it does not fit."""
        if (counts := _counts(space)) is not None and counts.shape == shape:
            low = np.broadcast_to(np.asarray(getattr(space, "start", 0), int), shape)
            return cls(low, low + counts - 1, discrete=True)
        with contextlib.suppress(AttributeError, TypeError, ValueError):
            low, high = (
                np.broadcast_to(np.asarray(x, float), shape) for x in (space.low, space.high)
            )
            return cls(low, high)
        return cls(np.full(shape, -np.inf), np.full(shape, np.inf))

    @property
    def counts(self) -> list[int]:
        """How many values each entry of a discrete part can take."""
        return np.ravel(self.high - self.low + 1).tolist()

    def encode(self, x: jax.Array) -> jax.Array:
        """`x` as floats: one-hot, entry by entry, if it is discrete."""
        if not self.discrete:
            return jnp.asarray(x, float)
        entries = zip(jnp.ravel(x - self.low), self.counts, strict=True)
        return jnp.concatenate([jax.nn.one_hot(entry, n, dtype=float) for entry, n in entries])

    def holds(self, x: jax.Array) -> jax.Array:
        return ((x >= self.low) & (x <= self.high)).all()


def is_array(space: Space) -> bool:
    return hasattr(space, "low") or _counts(space) is not None


def _counts(space: Space) -> np.ndarray | None:
    if hasattr(space, "nvec"):
        return np.asarray(space.nvec, int)
    if not hasattr(space, "n"):
        return None
    shape = getattr(space, "shape", ())  # Only a MultiBinary has one.
    return np.full(shape, 2) if shape else np.asarray(space.n, int)


def _inner(space: Space) -> PyTree:
    """The spaces in a dict or tuple of them, as one."""
    inner = getattr(space, "spaces", None)
    return dict(inner) if isinstance(inner, Mapping) else inner and tuple(inner)


def leaves_of(space: Space) -> PyTree:
    """The space as plain dicts and tuples of the spaces that have no parts."""
    return jax.tree.map(leaves_of, inner) if (inner := _inner(space)) else space


def keys_of(path: Path) -> list[Any]:
    """The dict keys, field names and positions along a path of JAX's."""
    return [
        getattr(step, "key", getattr(step, "name", getattr(step, "idx", None))) for step in path
    ]


def subspace(space: Space, path: Path) -> tuple[Space | None, list[int]]:
    """The space of an observation's leaf, and where it is listed at each level."""
    places: list[int] = []
    for key in keys_of(path):
        inner = _inner(space) or {}
        by_key = inner if isinstance(inner, dict) else dict(enumerate(inner))
        if key not in by_key:
            return None, []
        space, places = by_key[key], [*places, list(by_key).index(key)]
    return space, places


class Actions:
    """A discrete action space of any shape. Actions are numbered from 0, last entry fastest."""

    def __init__(self, space: Space, name: str) -> None:
        leaves, self._tree = jax.tree.flatten(leaves_of(space))
        self._parts = [Part.of(leaf, getattr(_counts(leaf), "shape", ())) for leaf in leaves]
        if not all(part.discrete for part in self._parts):
            raise InputError(
                f"{name} has continuous actions; choose an environment with discrete ones"
            )
        self.count = math.prod(n for part in self._parts for n in part.counts)
        if not 1 <= self.count <= MAX_ACTIONS:
            raise InputError(f"{name} has {self.count:,} actions; use 1 to {MAX_ACTIONS:,}")

    def decode[Number: (int, jax.Array)](self, number: Number) -> PyTree:
        """The environment's own form of the action with that number."""
        actions, rest = [], self.count
        for part in self._parts:
            counts = np.reshape(part.counts, part.low.shape).astype(np.int32)
            strides = (rest // np.cumprod(counts, dtype=np.int32)).reshape(counts.shape)
            alone = counts.size == 1 and counts.item() == self.count
            digits = number + 0 * counts if alone else number // strides % counts
            actions.append(digits + part.low.astype(np.int32))
            rest = int(strides.min())
        return jax.tree.unflatten(self._tree, actions)

    def read_mask(self, mask: PyTree, name: str) -> jax.Array | np.ndarray:
        """`[count]` flags, from as many or from a row of them for each entry of the action.

        A mask that allows nothing, as that of a last observation may, allows everything.
        """
        if type(mask) is np.ndarray and mask.size == self.count:  # As at each step on the host.
            return mask.ravel() != 0 if np.count_nonzero(mask) else np.ones(self.count, bool)
        xp = jnp if any(isinstance(x, jax.Array) for x in jax.tree.leaves(mask)) else np
        sizes = [n for part in self._parts for n in part.counts]
        flat = xp.concatenate([xp.ravel(xp.asarray(x)) != 0 for x in jax.tree.leaves(mask)])
        if len(sizes) > 1 and flat.size == sum(sizes) and getattr(mask, "size", 0) != self.count:
            digits = np.indices(sizes).reshape(len(sizes), -1)
            flat = flat[digits + np.cumsum([0, *sizes[:-1]])[:, None]].all(0)
        if flat.size != self.count:
            raise InputError(
                f"the action_mask of {name} has {flat.size} entries; give one for each of its "
                f"{self.count} actions"
            )
        return flat | ~flat.any()
