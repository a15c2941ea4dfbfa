"""Single runs and trained policies, as pure functions for a user's own `jit` and `vmap`."""

from collections.abc import Callable
from functools import partial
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
from tdax.core.flow import PyTree
from tdax.core.problem import Obs
from tdax.core.spaces import Masked, forbid
from tdax.envs.hosted import Copy, HostedProblem
from tdax.envs.making import make_problem
from tdax.run.embedded import in_turn
from tdax.run.evaluation import episode_return
from tdax.run.executor import Executor, Stop
from tdax.run.hosted import observation_in
from tdax.run.layout import cpu_lanes
from tdax.run.protocol import NO_LIMIT, Recording
from tdax.run.rounds import loop_for

type Policy = Callable[..., PyTree]


def train(env: Any, agent: str | Method, key: jax.Array, episodes: int) -> dict[str, jax.Array]:
    """One run, as a function of a key. `seed_key(n)` gives a study's run for seed `n`.

    Gives `steps`, `episode_return` and any errors, each `[episodes]`; the scalar
    `diverged`; and the trained `weights` as a vector.
    """
    check_count("episodes", episodes)
    bound = bind(parse_agent(agent)[0], make_problem(env))
    if bound.problem.hosted or bound.draws_with:
        raise InputError(
            "train is a pure function of a key, so it cannot step a Gymnasium environment or "
            "draw features for a seed; use compare"
        )
    loop, stop = loop_for(bound, Recording()), Stop(NO_LIMIT, episodes, NO_LIMIT)

    def run(executor: Executor, key: jax.Array) -> dict[str, jax.Array]:
        last, records, _ = executor.advance(loop, loop.start(key), stop, episodes)
        weights = ravel_pytree(bound.weights(last.state))[0]
        return records | {"diverged": loop.outcome(last)["diverged"], "weights": weights}

    with tracing.afresh(not (isinstance(env, str) and bound.built_in)):
        if jax.default_backend() != "cpu":  # The caller may vmap this.
            return run(Executor(lanes=True), key)
        lanes = cpu_lanes(bound)
        return in_turn(
            partial(run, Executor(lanes=lanes > 1)), key, lanes, isinstance(bound, Predictor)
        )


def greedy_policy(
    env: Any, agent: str | Method, weights: ArrayLike, seed: int | None = None
) -> Policy:
    """The function from one observation to the best action, in the environment's own form.

    `weights` is one run's vector, from `train` or a study with `keep_weights`, and `agent` has
    that run's sizes. Give the run's `seed` if its features were drawn. With action masks, the
    function takes the mask as a second argument.
    """
    bound = bind(parse_agent(agent)[0], make_problem(env))
    if bound.draws_with:
        if seed is None:
            raise InputError("these features are drawn for each seed; give the run's seed")
        bound = bound.for_seed(int(seed))
    if isinstance(bound, Predictor):
        raise InputError("a prediction learner has no policy; its values are features @ weights")
    shapes = jax.eval_shape(lambda key: bound.weights(bound.init(key)), jax.random.key(0))
    blank, unravel = ravel_pytree(jax.tree.map(jnp.zeros_like, shapes))
    given: Any = weights
    if not isinstance(given, jax.core.Tracer) and (given := np.asarray(given)).ndim == 1:
        given = given[: len(np.trim_zeros(~np.isnan(given), "b"))]  # A dataset pads with NaN.
    elif given.ndim == 1 and given.size > blank.size:  # Traced, so only padding may be dropped.
        given = jnp.where(jnp.isnan(given[blank.size :]).all(), given[: blank.size], jnp.nan)
    if given.shape != blank.shape:
        raise InputError(
            f"this agent has {blank.size} weights, not shape {list(given.shape)}; "
            "select one agent and seed, and give the settings that it was trained with"
        )
    params, problem = unravel(jnp.asarray(given, blank.dtype)), bound.problem

    def policy(obs: Obs, mask: PyTree = None) -> PyTree:
        if (mask is not None) != problem.masked:
            wanted = "an observation and its action mask" if problem.masked else "one observation"
            raise InputError(f"a policy for {problem.name} takes {wanted}")
        obs = (
            obs
            if mask is None
            else Masked(obs, jnp.asarray(problem.actions.read_mask(mask, problem.name)))
        )
        number = jnp.argmax(forbid(bound.values(params, obs), obs))
        return problem.actions.decode(number.astype(jnp.int32))

    compiled = jax.jit(policy)
    if not isinstance(problem, HostedProblem):
        return compiled

    def for_gymnasium(*given: PyTree) -> PyTree:
        action = compiled(*given)
        traced = any(isinstance(x, jax.core.Tracer) for x in jax.tree.leaves(action))
        return action if traced else problem.typed(action)

    return for_gymnasium


def evaluate(
    env: Any, policy: Policy, key: jax.Array, episodes: int = 100, max_steps: int | None = None
) -> jax.Array:
    """The `[episodes]` undiscounted returns of `policy`, which does not learn or explore.

    It is called as `policy(obs)`, or `policy(obs, mask)` if there are action masks. `max_steps`
    replaces the time limit.
    """
    check_count("episodes", episodes)
    problem = make_problem(env, max_steps)

    def choose(obs: Obs, key: jax.Array | None = None) -> PyTree:
        return policy(*obs) if isinstance(obs, Masked) else policy(obs)

    with tracing.afresh(not isinstance(env, str)):
        if isinstance(problem, HostedProblem):
            return _evaluate_on_host(problem, choose, key, episodes)
        play = jax.vmap(lambda key: episode_return(problem, choose, key))
        return jax.jit(play)(jax.random.split(key, episodes))


def _evaluate_on_host(
    problem: HostedProblem, choose: Callable[[Obs], PyTree], key: jax.Array, episodes: int
) -> jax.Array:
    act = jax.jit(lambda row: choose(observation_in(problem, row)))
    copy, row, returns = Copy(problem), np.zeros(problem.obs_size), np.zeros(episodes)
    with copy.env:
        for episode in range(episodes):
            copy.reset(row, None if episode else int(jax.random.bits(key, dtype=jnp.uint32)))
            ended = False
            while not ended:
                reward, terminated, truncated = copy.apply(row, problem.typed(act(row)))
                returns[episode], ended = returns[episode] + reward, terminated or truncated
    return jnp.asarray(returns, float)
