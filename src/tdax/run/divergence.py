"""When a run counts as diverged."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp

from tdax.agents.linear import LinearAgent
from tdax.core.agent import Agent, Metrics
from tdax.core.flow import PyTree
from tdax.core.names import ERRORS
from tdax.core.problem import Problem


def first_scale(agent: Agent, state: PyTree) -> jax.Array:
    """How large a run's values may soundly be, as far as is known before its first reward."""
    sizes = [agent.problem.reward_scale, *_errors(agent.at(0).measure(state))]
    if linear := isinstance(agent, LinearAgent):
        sizes.append(abs(agent.weights(state)).max())
    # tdax's linear rules scale with the rewards. A network, or a user's bonus, does not.
    if not (linear and agent.built_in):
        sizes.append(1.0)
    return jnp.array(sizes, float).max()


def bounded(
    problem: Problem, scale: jax.Array, measures: Metrics, value: PyTree = None
) -> jax.Array:
    """Whether any errors among `measures`, and any `value`, are within the bound for `scale`."""
    bound = problem.divergence_ratio * jnp.where(scale == 0, 1, scale)
    return _all(lambda x: abs(x) <= bound, (_errors(measures), value))


def finite(tree: PyTree) -> jax.Array:
    return _all(jnp.isfinite, tree)


def free_of_nan(tree: PyTree) -> jax.Array:
    return _all(lambda x: ~jnp.isnan(x), tree)


def _errors(measures: Metrics) -> list[jax.Array]:
    return [measures[name] for name in ERRORS if name in measures]


def _all(test: Callable[[jax.Array], jax.Array], tree: PyTree) -> jax.Array:
    """Whether `test` holds for every float in `tree`."""
    floats = [x for x in jax.tree.leaves(tree) if jnp.issubdtype(x.dtype, jnp.inexact)]
    return functools.reduce(jnp.logical_and, (test(x).all() for x in floats), jnp.array(True))
