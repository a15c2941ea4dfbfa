"""A ring of the latest rows of any kind."""

from collections.abc import Callable
from typing import Self

import jax
import jax.numpy as jnp
from flax import struct

from tdax.core.errors import InputError
from tdax.core.flow import PyTree


class Pool[Rows](struct.PyTreeNode):
    """The latest `capacity` transitions, of which `size` are written. Each part keeps its type."""

    columns: PyTree  # Flattened to `[capacity, size]`, which XLA gathers from far faster.
    added: jax.Array
    shapes: tuple[tuple[int, ...], ...] = struct.field(pytree_node=False)
    view: Callable[[PyTree], Rows] | None = struct.field(pytree_node=False, default=None)

    @classmethod
    def of(cls, rows: Rows) -> Self:
        """A full pool that holds `rows`."""
        leaves = jax.tree.leaves(rows)
        shapes = tuple(jnp.shape(x)[1:] for x in leaves)
        return cls(jax.tree.map(_flat, rows), jnp.int32(len(leaves[0])), shapes)

    @classmethod
    def empty(cls, capacity: int, row: Rows) -> Self:
        """A pool for rows with the shapes and types of `row`."""
        blank = jax.tree.map(lambda x: jnp.zeros((capacity, *x.shape), x.dtype), row)
        return cls.of(blank).replace(added=jnp.int32(0))

    @property
    def capacity(self) -> int:
        return len(jax.tree.leaves(self.columns)[0])

    @property
    def size(self) -> jax.Array:
        return jnp.minimum(self.added, self.capacity)

    def add(self, row: Rows) -> Self:
        """The pool with one `row` in place of the oldest."""

        def write(column: jax.Array, new: jax.Array) -> jax.Array:
            return jax.lax.dynamic_update_index_in_dim(column, _flat(new[None]), place, 0)

        place = self.added.astype(jnp.uint32) % self.capacity
        return self.replace(columns=jax.tree.map(write, self.columns, row), added=self.added + 1)

    def extend(self, rows: Rows) -> Self:
        """The pool with `rows`, at most its capacity, in place of the oldest."""
        count = len(jax.tree.leaves(rows)[0])
        places = (self.added + jnp.arange(count, dtype=jnp.int32)) % self.capacity
        columns = jax.tree.map(
            lambda column, new: column.at[places].set(_flat(new)), self.columns, rows
        )
        return self.replace(columns=columns, added=self.added + count)

    def seen_through[Seen](self, view: Callable[[Rows], Seen]) -> Pool[Seen]:
        """The same pool, whose rows pass through `view` as they are read."""
        return Pool(self.columns, self.added, self.shapes, view)

    def choose(self, bits: jax.Array) -> jax.Array:
        """The place of a written row for each of the `[n]` random unsigned integers."""
        if jnp.ndim(bits) != 1 or not jnp.issubdtype(jnp.result_type(bits), jnp.unsignedinteger):
            raise InputError("a pool samples by random bits, as in jax.random.bits(key, (n,))")
        return bits % jnp.maximum(self.size, 1).astype(bits.dtype)

    def read(self, places: jax.Array) -> Rows:
        columns, kind = jax.tree.flatten(self.columns)
        parts = zip(columns, self.shapes, strict=True)
        rows = jax.tree.unflatten(kind, [x[places].reshape(-1, *shape) for x, shape in parts])
        return self.view(rows) if self.view else rows

    def sample(self, bits: jax.Array) -> Rows:
        """A written row for each of the `[n]` random unsigned integers in `bits`."""
        return self.read(self.choose(bits))

    def spread(self, n: int) -> Rows:
        """`n` evenly spaced rows: each of them once, if the pool holds `n`."""
        return self.read(((jnp.arange(n) + 0.5) * (self.size / n)).astype(jnp.int32))


def _flat(rows: jax.Array) -> jax.Array:
    return jnp.asarray(rows).reshape(len(rows), -1) if jnp.ndim(rows) > 2 else jnp.asarray(rows)
