"""Episodes in which a policy neither learns nor explores."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.random import fold_in

from tdax.agents.exploration import any_of, candidates
from tdax.core.agent import Agent
from tdax.core.errors import InputError
from tdax.core.flow import PyTree
from tdax.core.problem import Obs, Problem
from tdax.core.spaces import forbid
from tdax.core.sums import Sum


def episode_return(
    problem: Problem, policy: Callable[[Obs, jax.Array], PyTree], key: jax.Array
) -> jax.Array:
    """One episode's undiscounted return. `policy(obs, key)` gives the environment's actions."""
    policy_key = jax.random.split(key)[1]

    def step(carry: tuple[PyTree, ...]) -> tuple[PyTree, ...]:
        _, time, total, obs, state = carry
        out = problem.apply(fold_in(key, time), state, policy(obs, fold_in(policy_key, time)))
        ended = out.terminated | out.truncated | (time >= problem.max_steps)
        return ended, time + 1, total.plus(out.reward), out.obs, out.state

    first = False, 1, Sum.zero(), *problem.reset(fold_in(key, 0))
    return jax.lax.while_loop(lambda carry: ~carry[0], step, first)[2].value


def greedy_action(agent: Agent, state: PyTree, obs: Obs, key: jax.Array) -> jax.Array:
    """The number of the agent's best action, with ties broken at random."""
    values, actions = agent.values(agent.weights(state), obs), agent.problem.num_actions
    if jnp.shape(values) != (actions,):
        raise InputError(
            f"{type(agent).__name__}.values must give shape [{actions}], "
            f"not {list(jnp.shape(values))}"
        )
    return any_of(candidates(forbid(values, obs), False), key)


def greedy_return(agent: Agent, state: PyTree, key: jax.Array) -> jax.Array:
    """The return of one episode of the agent's greedy policy."""

    def policy(obs: Obs, key: jax.Array) -> PyTree:
        return agent.problem.actions.decode(greedy_action(agent, state, obs, key))

    return episode_return(agent.problem, policy, key)
