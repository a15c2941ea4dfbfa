"""Single runs and trained policies, as pure functions for a user's own `jit` and `vmap`."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from numpy.typing import ArrayLike

from tdax.agents.prediction import Predictor
from tdax.agents.registry import Method, bind, parse_agent
from tdax.core import tracing
from tdax.core.errors import InputError, check_count
from tdax.core.problem import Obs
from tdax.envs.catalog import make_problem
from tdax.run.evaluation import episode_return
from tdax.run.executor import Executor, Stop
from tdax.run.loop import Loop
from tdax.run.protocol import NO_LIMIT

type Policy = Callable[[Obs], jax.Array]


def train(env: Any, agent: str | Method, key: jax.Array, episodes: int) -> dict[str, jax.Array]:
    """One run, as a function of a key. `seed_key(n)` gives a study's run for seed `n`.

    Gives `steps`, `episode_return` and any errors, each `[episodes]`; the scalar
    `diverged`; and the trained `weights` as a vector.
    """
    check_count("episodes", episodes)
    bound = bind(parse_agent(agent)[0], make_problem(env))
    with tracing.afresh(not (isinstance(env, str) and bound.built_in)):
        loop, stop = Loop(bound), Stop(NO_LIMIT, episodes, NO_LIMIT)
        # The caller may vmap this, so it takes the executor for lanes.
        run, records, _ = Executor(lanes=True).advance(loop, loop.start(key), stop, episodes)
    weights = ravel_pytree(bound.weights(run.state))[0]
    return records | {"diverged": loop.outcome(run)["diverged"], "weights": weights}


def greedy_policy(env: Any, agent: str | Method, weights: ArrayLike) -> Policy:
    """The function from one observation to the action with the highest value.

    `weights` is one run's vector, from `train` or a study with `keep_weights`,
    and `agent` has that run's sizes.
    """
    bound = bind(parse_agent(agent)[0], make_problem(env))
    if isinstance(bound, Predictor):
        raise InputError("a prediction learner has no policy; its values are features @ weights")
    shapes = jax.eval_shape(lambda key: bound.weights(bound.init(key)), jax.random.key(0))
    blank, unravel = ravel_pytree(jax.tree.map(jnp.zeros_like, shapes))
    given = np.asarray(weights)
    if given.ndim == 1:  # A dataset pads with NaN to its longest agent.
        given = given[: len(np.trim_zeros(~np.isnan(given), "b"))]
    if given.shape != blank.shape:
        raise InputError(
            f"this agent has {blank.size} weights, not shape {list(given.shape)}; "
            "select one agent and seed, and give the settings that it was trained with"
        )
    params = unravel(jnp.asarray(given, blank.dtype))
    return jax.jit(lambda obs: jnp.argmax(bound.values(params, obs)).astype(jnp.int32))


def evaluate(env: Any, policy: Policy, key: jax.Array, episodes: int = 100) -> jax.Array:
    """The `[episodes]` undiscounted returns of `policy`, which does not learn or explore."""
    check_count("episodes", episodes)
    problem = make_problem(env)

    def play(key: jax.Array) -> jax.Array:
        return episode_return(problem, lambda obs, _: policy(obs), key)

    with tracing.afresh(not isinstance(env, str)):
        return jax.jit(jax.vmap(play))(jax.random.split(key, episodes))
