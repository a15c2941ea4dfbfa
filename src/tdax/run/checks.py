"""Clear errors for an agent that breaks the interface, before anything is trained."""

import re
from typing import cast

import jax
import jax.numpy as jnp

from tdax.core import names
from tdax.core.agent import Agent, Metrics
from tdax.core.errors import InputError
from tdax.core.flow import PyTree
from tdax.core.problem import is_key

_NAME = re.compile(f"(?!{names.MEAN}|{names.UNFINISHED})[^\\W\\d]\\w*(?<!{names.BY_STEP})")


def as_arrays(state: PyTree) -> PyTree:
    """Python numbers in a state become arrays of a fixed type."""
    return jax.tree.map(lambda x: jnp.asarray(x, jnp.result_type(x)), state)


def same_types[State](agent: Agent, method: str, new: State, old: State) -> State:
    """`new`, which must fit where `old` was."""
    culprit = f"{type(agent).__name__}.{method}"
    found, wanted = (cast(object, jax.tree.structure(state)) for state in (new, old))
    if found != wanted:
        raise InputError(f"{culprit} must give a state like init's, {wanted}, not {found}")

    def fitted(path: tuple[object, ...], new: jax.Array, old: jax.Array) -> jax.Array:
        if new is old or is_key(old):
            return new
        if jnp.shape(new) != old.shape or jnp.result_type(new, old) != old.dtype:
            raise InputError(
                f"{culprit} turns state{jax.tree_util.keystr(path)} from {jax.typeof(old)} into "
                f"{jax.typeof(new)}; give it that shape and type in init"
            )
        return jnp.asarray(new, old.dtype)

    return jax.tree.map_with_path(fitted, new, old)


def pair(agent: Agent, method: str, second: str, result: object) -> tuple[PyTree, PyTree]:
    if type(result) is not tuple or len(result) != 2:
        raise InputError(f"{type(agent).__name__}.{method} must return a pair: state, {second}")
    return result


def action(agent: Agent, chosen: jax.Array) -> jax.Array:
    if jnp.shape(chosen) or jnp.issubdtype(jnp.result_type(chosen), jnp.inexact):
        raise InputError(
            f"{type(agent).__name__}.act must give one whole number as its action, "
            f"not {jax.typeof(chosen)}"
        )
    return jnp.asarray(chosen, jnp.int32)


def metric_name(culprit: str, name: str) -> None:
    if name in names.TAKEN or not _NAME.fullmatch(str(name)):
        raise InputError(
            f"{culprit} cannot call a metric {name!r}; choose a plain name that results do "
            "not use already"
        )


def named(agent: Agent, method: str, metrics: Metrics) -> Metrics:
    """`metrics` as floats, under names that a result can hold."""
    culprit = f"{type(agent).__name__}.{method}"
    if not isinstance(metrics, dict):
        raise InputError(f"{culprit} must give its metrics as a dict, which may be empty")
    most = 1 if method == "diagnose" else 0
    for name, value in metrics.items():
        metric_name(culprit, name)
        if jnp.ndim(value) > most:
            raise InputError(f"{culprit} gives {name} the shape {jnp.shape(value)}; take a mean")
    return {name: jnp.asarray(value, float) for name, value in metrics.items()}
