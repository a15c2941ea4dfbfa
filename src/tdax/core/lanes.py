"""Control flow for runs that step together under `vmap`, each of them a lane.

When a loop's condition differs between lanes, JAX selects the whole carry, pools included, at
every turn. So conditions are kept the same in all lanes, and idle lanes are masked instead.
"""

from collections.abc import Callable
from contextvars import ContextVar
from typing import TypeIs

import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_batching import custom_vmap
from jax.extend import core

from tdax.core.flow import choose_between, when

_in_lanes = ContextVar("in_lanes", default=False)


@custom_vmap
def any_lane(flag: jax.Array) -> jax.Array:
    """Whether `flag` holds in this or any other lane."""
    return flag


@any_lane.def_vmap
def _any_lane_batched(size: int, batched: list[bool], flag: jax.Array) -> tuple[jax.Array, bool]:
    return any_lane(jnp.any(flag)), False


def seldom[T](flag: jax.Array, change: Callable[[T], T], state: T) -> T:
    """`when`, for use at every step. Lanes always compute it, so no host reads the flag."""
    return (
        choose_between(flag, change(state), state) if _in_lanes.get() else when(flag, change, state)
    )


def masked[T](flag: jax.Array, change: Callable[[T], T], state: T) -> T:
    """`change(state)` in the lanes where `flag` holds.

    If all that happens to an array is one write, such as a pool's new row, only that is masked.
    """
    with _in_lanes.set(True):
        jaxpr, leaves = jax.make_jaxpr(change)(state), jax.tree.leaves(state)
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*jaxpr.consts, *leaves], strict=True))
    origin = {
        new: old for new, old in zip(jaxpr.outvars, jaxpr.invars, strict=True) if _is_var(new)
    }
    written = {}

    def read(operand: core.Var | core.Literal) -> jax.Array:
        return values[operand] if _is_var(operand) else operand.val

    for eqn in jaxpr.eqns:
        operands = list(map(read, eqn.invars))
        if eqn.primitive in _MASKS and origin.get(eqn.outvars[0]) is eqn.invars[0]:
            operands = _MASKS[eqn.primitive](flag, *operands)
            written[eqn.outvars[0]] = eqn.invars[0]
        results = eqn.primitive.bind(*operands, **eqn.primitive.get_bind_params(eqn.params))
        results = results if eqn.primitive.multiple_results else [results]
        values.update(zip(eqn.outvars, results, strict=True))
    changed = [
        read(new)
        if _is_var(new) and written.get(new) is old
        else choose_between(flag, read(new), leaf)
        for new, old, leaf in zip(jaxpr.outvars, jaxpr.invars, leaves, strict=True)
    ]
    return jax.tree.unflatten(jax.tree.structure(state), changed)


def _is_var(operand: core.Var | core.Literal) -> TypeIs[core.Var]:
    return not isinstance(operand, core.Literal)


def _rewrite_the_old(
    flag: jax.Array, table: jax.Array, new: jax.Array, *corner: jax.Array
) -> list[jax.Array]:
    old = lax.dynamic_slice(table, corner, new.shape, allow_negative_indices=False)
    return [table, jnp.where(flag, new, old), *corner]


def _add_nothing(
    flag: jax.Array, table: jax.Array, places: jax.Array, terms: jax.Array
) -> list[jax.Array]:
    return [table, places, jnp.where(flag, terms, jnp.zeros_like(terms))]


_MASKS: dict[core.Primitive, Callable[..., list[jax.Array]]] = {
    lax.dynamic_update_slice_p: _rewrite_the_old,
    lax.scatter_add_p: _add_nothing,
}
