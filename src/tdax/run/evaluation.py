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
from tdax.core.sums import Sum


def episode_return(
    problem: Problem, policy: Callable[[Obs, jax.Array], jax.Array], key: jax.Array
) -> jax.Array:
    """The undiscounted return of one episode, in which `policy(obs, key)` gives each action."""
    policy_key = jax.random.split(key)[1]

    def step(carry: tuple[PyTree, ...]) -> tuple[PyTree, ...]:
        _, time, total, obs, state = carry
        out = problem.step(fold_in(key, time), state, policy(obs, fold_in(policy_key, time)))
        ended = out.terminated | out.truncated | (time >= problem.max_steps)
        return ended, time + 1, total.plus(out.reward), out.obs, out.state

    first = False, 1, Sum.zero(), *problem.reset(fold_in(key, 0))
    return jax.lax.while_loop(lambda carry: ~carry[0], step, first)[2].value


def greedy_return(agent: Agent, state: PyTree, key: jax.Array) -> jax.Array:
    """The return of one episode of the agent's greedy policy, with ties broken at random."""

    def policy(obs: Obs, key: jax.Array) -> jax.Array:
        values, actions = agent.values(agent.weights(state), obs), agent.problem.num_actions
        if jnp.shape(values) != (actions,):
            raise InputError(
                f"{type(agent).__name__}.values must give shape [{actions}], "
                f"not {list(jnp.shape(values))}"
            )
        return any_of(candidates(values, False), key)

    return episode_return(agent.problem, policy, key)
