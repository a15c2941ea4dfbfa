"""Linear control's default features: a table for discrete parts, and tiles for the others."""

import math
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np

from tdax.agents.tiles import tile_code
from tdax.core.errors import InputError
from tdax.core.problem import Obs, Problem
from tdax.core.spaces import bare, subspace
from tdax.updates.vectors import Sparse

MAX_WEIGHTS = 10**8


def default_features(problem: Problem, obs: Obs, tilings: int, tiles: int, bounds: Any) -> Sparse:
    """Tiles over the continuous parts of `obs`, and a set of them for each discrete value."""
    parts = problem.parts_of(obs)
    continuous = [jnp.ravel(x).astype(float) for part, x in parts if not part.discrete]
    dimensions = sum(x.size for x in continuous)
    values = math.prod(n for part, _ in parts if part.discrete for n in part.counts)
    size = values * (tilings * (tiles + 1) ** dimensions if continuous else 1)
    if size * problem.num_actions > MAX_WEIGHTS:
        what = (
            f"tile coding the {dimensions} dimensions" if continuous else "a table for the states"
        )
        raise InputError(
            f"{what} of {problem.name} needs over {MAX_WEIGHTS:,} weights; "
            "use fewer tiles, give Sarsa features, or use dqn"
        )
    x = Sparse(jnp.zeros(1, jnp.uint32), jnp.ones(()), 1)
    if continuous:
        x = tile_code(jnp.concatenate(continuous), *_bounds(problem, bounds), tilings, tiles)
    for part, entries in (pair for pair in parts if pair[0].discrete):
        for entry, n in zip(jnp.ravel(entries - part.low), part.counts, strict=True):
            block = jnp.clip(entry, 0, n - 1).astype(jnp.uint32)
            x = Sparse(x.index + block * x.size, x.value, x.size * n)
    return x


def sample_of(problem: Problem, bounds: Any, count: int = 256) -> Obs:
    """Observations from all over the space, or within `bounds`. None if it has no bounds."""
    ends = [[part.low for part in problem.parts], [part.high for part in problem.parts]]
    if bounds is not None:
        ends = [_by_part(problem, end) for end in bounds]
    rng, blank = np.random.default_rng(0), bare(jax.eval_shape(problem.blank_obs))
    points = []
    for part, like, low, high in zip(problem.parts, jax.tree.leaves(blank), *ends, strict=True):
        if not np.all(np.asarray(high, float) - low < 1e30):
            return None
        shape = count, *like.shape
        drawn = (
            rng.integers(low, high + 1, shape) if part.discrete else rng.uniform(low, high, shape)
        )
        points.append(drawn.astype(like.dtype))
    return jax.tree.unflatten(jax.tree.structure(blank), points)


def _bounds(problem: Problem, given: Any) -> tuple[np.ndarray, np.ndarray]:
    """Those of the continuous parts, flat and in their order."""
    if given is None:
        ends = [[part.low for part in problem.parts], [part.high for part in problem.parts]]
    else:
        try:
            low, high = given
            ends = [_by_part(problem, low), _by_part(problem, high)]
        except InputError:
            raise
        except TypeError, ValueError:
            raise InputError(
                f"bounds must be (low, high), each of shape {problem.obs_shape} or in the same "
                "dicts and tuples as an observation"
            ) from None
    low, high = (
        np.concatenate(
            [x.ravel() for x, part in zip(end, problem.parts, strict=True) if not part.discrete]
        )
        for end in ends
    )
    if not (np.all(low < high) and np.all(high - low < 1e30)):
        raise InputError(
            f"tile coding on {problem.name} needs finite bounds with low < high; "
            "give Sarsa bounds=(low, high) or features, or use dqn"
        )
    return low, high


def _by_part(problem: Problem, end: Any) -> list[np.ndarray]:
    """One end of the bounds, for each part. A flat one lists the parts as the space does."""
    leaves, tree = jax.tree.flatten_with_path(bare(jax.eval_shape(problem.blank_obs)))
    try:
        pieces = cast(Any, tree).flatten_up_to(end)
    except ValueError:
        places = [subspace(problem.observation_space, path)[1] for path, _ in leaves]
        named = any(isinstance(key, jax.tree_util.DictKey) for path, _ in leaves for key in path)
        if named and problem.hosted and np.ndim(end):  # Gymnasium reorders what its user wrote.
            raise InputError(
                f"{problem.name} has a dict of observations; give bounds as a pair of such dicts"
            ) from None
        order = sorted(range(len(leaves)), key=places.__getitem__)
        sizes = [leaves[at][1].size for at in order]
        listed = np.split(np.broadcast_to(end, sum(sizes)), np.cumsum(sizes)[:-1])
        pieces = [listed[order.index(at)].reshape(x.shape) for at, (_, x) in enumerate(leaves)]
    pairs = zip(pieces, leaves, strict=True)
    return [np.broadcast_to(np.asarray(piece, float), x.shape or (1,)) for piece, (_, x) in pairs]
