"""Conditions inside compiled code."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_batching import custom_vmap

type PyTree = Any  # Arrays in any containers, such as a user's state or a network's parameters.


def choose_between[T](flag: jax.Array, new: T, old: T) -> T:
    """`new` if `flag` holds and `old` if not, leaf by leaf."""
    return jax.tree.map(lambda a, b: b if a is b else jnp.where(flag, a, b), new, old)


def when[T](flag: jax.Array, change: Callable[[T], T], state: T) -> T:
    """`change(state)` if `flag` holds. If not, nothing is computed."""
    # A loop of at most one turn, since XLA updates a loop's carry in place but may copy a cond's.
    once = jax.lax.while_loop(
        lambda carry: carry[0], lambda carry: (jnp.array(False), change(carry[1])), (flag, state)
    )
    return once[1]


@custom_vmap
def computed_once(value: jax.Array) -> jax.Array:
    """`value`, which XLA would otherwise work out again for each use."""
    return jax.lax.optimization_barrier(value)


@computed_once.def_vmap
def _cheap_to_repeat(size: int, batched: list[bool], value: jax.Array) -> tuple[jax.Array, bool]:
    return value, batched[0]
