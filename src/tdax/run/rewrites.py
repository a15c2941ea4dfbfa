"""Operations that the CPU kernel lacks or runs slowly, in terms that it handles well.

An operation is rewritten only if its rule names each of its parameters and accepts their
values. Any other keeps XLA's own lowering.
"""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental.scheduling_groups import xla_metadata_call
from jax.extend import core
from jax.interpreters import mlir

# XLA's own matrix kernel takes one side of up to 32, and the other two of up to 128.
_TILE_SIDE, _TILE_DEPTH = 32, 128
_LARGEST = 2**15  # Entries in a matrix of weights, past which XLA's library does better.
_VECTOR = 16  # Columns past a multiple of this are not vectorised.
_THIN = 4  # Up to this many columns, a product with each is faster than padding.
_FLOATS = (jnp.float32, jnp.float64)  # XLA sums narrower ones in a wider type.
_MODE = lax.GatherScatterMode
type Rule = Callable[[core.JaxprEqn], core.JaxprEqn | None]  # None leaves it as it is.
type Rules = dict[core.Primitive, Rule]


class Unsuited(Exception):
    """Why a program takes XLA's ordinary path."""


def rewrite(value: Any, rules: Rules | None = None) -> Any:
    """`value`, with `rules`, or else the kernel's, applied wherever it holds a jaxpr."""
    if isinstance(value, core.Jaxpr):
        return value.replace(eqns=[_rewrite_equation(eqn, rules) for eqn in value.eqns])
    return tuple(rewrite(each, rules) for each in value) if type(value) is tuple else value


def _rewrite_equation(eqn: core.JaxprEqn, rules: Rules | None) -> core.JaxprEqn:
    if eqn.effects and not rules:
        raise Unsuited("the kernel has no side effects, such as refs or printing")
    rule = (rules or _RULES).get(eqn.primitive)
    if rule and (changed := rule(eqn)):
        return changed
    return eqn.replace(params={name: rewrite(param, rules) for name, param in eqn.params.items()})


def is_plain_product(a: Any, b: Any, **params: Any) -> bool:
    return (
        a.size * b.size > 0
        and a.dtype in _FLOATS
        and a.dtype == b.dtype == (params["preferred_element_type"] or a.dtype)
        # A CPU has one precision. An algorithm in its place may ask for other types.
        and isinstance(params["precision"], tuple | None)
    )


def _accepts_product(a: Any, b: Any, *, dimension_numbers: Any, **params: Any) -> bool:
    (a_summed, b_summed), (batch, _) = dimension_numbers
    if not batch and is_plain_product(a, b, **params):
        return True
    both_matrices = min(a.ndim - len(a_summed), b.ndim - len(b_summed)) > len(batch)
    if both_matrices and a.size * b.size > 2**16:
        raise Unsuited("the kernel is slow at a product of these types or with a batch")
    return False


def _product(a: jax.Array, b: jax.Array, *, dimension_numbers: Any, **_: Any) -> jax.Array:
    """`dot_general`, as row-major products that are small enough for XLA's own kernel."""
    (a_summed, b_summed), _batch = dimension_numbers
    a_flipped, b_flipped = a.ndim - 1 not in a_summed, 0 not in b_summed
    a = jnp.moveaxis(a, a_summed, range(-len(a_summed), 0))
    b = jnp.moveaxis(b, b_summed, range(len(b_summed)))
    shape = a.shape[: a.ndim - len(a_summed)] + b.shape[len(b_summed) :]
    depth = math.prod(b.shape[: len(b_summed)])
    a, b = a.reshape(-1, depth), b.reshape(depth, -1)
    # JAX forms a weight gradient transposed and then turns it. Transposes are slow here, so
    # form it the way round in which that turn cancels, unless that turns a larger operand.
    swap = a_flipped and not b_flipped and b.size <= a.size + len(a) * b.shape[1]
    product = _tiled(b.T, a.T).T if swap else _tiled(a, b)
    return product.reshape(shape)


def _tiled(a: jax.Array, b: jax.Array) -> jax.Array:
    (m, k), n = a.shape, b.shape[1]
    if min(m, n) == 1:
        return a @ b
    # Without the barriers XLA folds transposes into a product, which then runs 70 times slower.
    fence = lax.optimization_barrier
    if n <= _THIN:
        a, b = fence((a, b.T))
        return fence(jnp.stack([a @ column for column in b])).T
    a, b = fence((a, jnp.pad(b, ((0, 0), (0, -n % _VECTOR)))))
    depths, columns = (
        [slice(start, start + _TILE_DEPTH) for start in range(0, size, _TILE_DEPTH)]
        for size in (k, n)
    )
    if k * n > _LARGEST:
        raise Unsuited(f"a matrix has over {_LARGEST:,} entries")

    def band(rows: jax.Array) -> jax.Array:
        return jnp.block([sum(fence(rows[:, d] @ b[d, c]) for d in depths) for c in columns])

    height = _TILE_DEPTH if n <= _TILE_SIDE else _TILE_SIDE
    if m <= 2 * height:
        product = jnp.concatenate([band(a[top : top + height]) for top in range(0, m, height)])
    else:
        bands = jnp.pad(a, ((0, -m % height), (0, 0))).reshape(-1, height, k)
        product = lax.map(band, bands).reshape(-1, b.shape[1])
    return fence(product)[:m, :n]


def _accepts_sum(x: Any, *, axes: tuple[int, ...], **_: Any) -> bool:
    long_rows = x.ndim == 2 and axes == (1,) and x.shape[1] >= _TILE_SIDE
    return long_rows and x.dtype in _FLOATS


def _row_sums(x: jax.Array, **_: Any) -> jax.Array:
    """Along the rows of a matrix, only a product with ones is vectorised."""
    return jnp.matmul(*lax.optimization_barrier((x, jnp.ones(x.shape[1], x.dtype))))


def _accepts_scatter(*combining: core.Primitive) -> Callable[..., bool]:
    """For scatters that combine the old and the new value with just these operations."""

    def accepts(table: Any, indices: Any, updates: Any, **params: Any) -> bool:
        # `at[...].apply(f)` is a plain scatter too, with `f` as its update.
        update = params["update_jaxpr"]
        found = None if update is None else tuple(eqn.primitive for eqn in update.eqns)
        return (
            found == (combining or None)
            and not params["update_consts"]
            and not params["dimension_numbers"].operand_batching_dims
            and params["mode"] in (_MODE.CLIP, _MODE.FILL_OR_DROP, _MODE.PROMISE_IN_BOUNDS)
            and not jax.dtypes.issubdtype(table.dtype, jax.dtypes.extended)
            and indices.dtype.itemsize >= 4  # A narrower type may not hold the table's size.
            and table.size * indices.size * updates.size > 0
        )

    return accepts


def _scatter(combine: Callable[..., jax.Array], unroll: int) -> Callable[..., jax.Array]:
    """A scatter, as a loop that updates one window at a time in place."""

    def scatter(table: jax.Array, indices: jax.Array, updates: jax.Array, **params: Any) -> Any:
        dims = params["dimension_numbers"]
        indices = indices.reshape(-1, indices.shape[-1])
        kept = len(dims.update_window_dims)
        updates = jnp.moveaxis(updates, dims.update_window_dims, range(-kept, 0))
        updates = updates.reshape(len(indices), *updates.shape[updates.ndim - kept :])
        updates = lax.expand_dims(updates, [1 + d for d in dims.inserted_window_dims])
        window = updates.shape[1:]

        def write(i: jax.Array, table: jax.Array) -> jax.Array:
            index, update = (
                lax.dynamic_index_in_dim(a, i, keepdims=False, allow_negative_indices=False)
                for a in (indices, updates)
            )
            given = dict(zip(dims.scatter_dims_to_operand_dims, index, strict=True))
            corner = [given.get(d, jnp.zeros((), indices.dtype)) for d in range(table.ndim)]
            old = lax.dynamic_slice(table, corner, window, allow_negative_indices=False)
            new = combine(old, update)
            # XLA drops a window that lies outside, even after a promise that none does.
            if params["mode"] != _MODE.CLIP:
                for d, at in given.items():
                    new = jnp.where((at >= 0) & (at <= table.shape[d] - window[d]), new, old)
            return lax.dynamic_update_slice(table, new, corner, allow_negative_indices=False)

        return lax.fori_loop(0, len(indices), write, table, unroll=min(len(indices), unroll))

    return scatter


def _barrier(*values: jax.Array) -> list[jax.Array]:
    """XLA drops a barrier before it fuses, but cannot see through a call."""
    return [xla_metadata_call(inlineable="false")(lambda x: x)(value) for value in values]


def _rule(original: core.Primitive, parameters: str, accepts: Any, function: Any) -> Rule:
    primitive = core.Primitive(f"kernel_{original.name}")
    primitive.multiple_results = original.multiple_results
    primitive.def_effectful_abstract_eval(original.abstract_eval)
    mlir.register_lowering(primitive, mlir.lower_fun(function, original.multiple_results))

    def rule(eqn: core.JaxprEqn) -> core.JaxprEqn | None:
        # An unset sharding asks for nothing, and each release of JAX gives it to more operations.
        names = {name for name, x in eqn.params.items() if name != "out_sharding" or x is not None}
        operands = [operand.aval for operand in eqn.invars]
        known = names == set(parameters.split()) and accepts(*operands, **eqn.params)
        return eqn.replace(primitive=primitive) if known else None

    return rule


def rules_from(*rows: tuple[core.Primitive, str, Any, Any]) -> Rules:
    """Each row has an operation, the names of its parameters, a test and a replacement."""
    return {row[0]: _rule(*row) for row in rows}


PRODUCT = "dimension_numbers precision preferred_element_type"
# The last two are hints, which the loop does not need.
_SCATTER = "update_jaxpr update_consts dimension_numbers mode indices_are_sorted unique_indices"
_RULES = rules_from(
    (lax.scatter_p, _SCATTER, _accepts_scatter(), _scatter(lambda old, new: new, unroll=1)),
    (lax.scatter_add_p, _SCATTER, _accepts_scatter(lax.add_p), _scatter(lax.add, unroll=16)),
    (lax.dot_general_p, PRODUCT, _accepts_product, _product),
    (lax.optimization_barrier_p, "", lambda *operands: True, _barrier),
    (lax.reduce_sum_p, "axes", _accepts_sum, _row_sums),
)
