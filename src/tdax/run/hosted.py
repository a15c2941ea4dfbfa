"""The compiled half of a run whose environment is on the host.

A turn takes the news of the last action, learns from it, and gives the next action. Both travel as
one row of numbers for each run, because a call costs more for each array than for each number.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree

from tdax.core.problem import Obs, Outcome, Problem
from tdax.run.executor import Executor, Stop, steps_to_record
from tdax.run.loop import DIVERGED, GOING, Choice, Loop, Run

# The first columns of the news. Then come the next observation and the next episode's first.
REWARD, TERMINATED, TRUNCATED, CRASHED, HEAD = range(5)


class Waiting(NamedTuple):
    """A run, and the action whose news it waits for, if it is `acting`."""

    run: Run
    choice: Choice
    acting: jax.Array


def observation_in(problem: Problem, row: jax.Array) -> Obs:
    """The observation that `row` holds as floats."""
    blank = problem.blank_obs()
    floats = ravel_pytree(jax.tree.map(lambda x: x.astype(float), blank))[1](row)
    return jax.tree.map(lambda x, like: x.astype(like.dtype), floats, blank)


def turn(
    executor: Executor, loop: Loop, waiting: Waiting, stop: Stop, news: jax.Array
) -> tuple[Waiting, jax.Array]:
    """The next state, and a row: the action or NaN, then any episode's row and any record's."""
    (run, choice, acting), problem = waiting, loop.agent.problem
    obs, first = (observation_in(problem, row) for row in jnp.split(news[HEAD:], 2))
    out = Outcome(obs, None, news[REWARD], news[TERMINATED] > 0, news[TRUNCATED] > 0)
    crashed = news[CRASHED] > 0
    run = executor.only_if(
        acting & ~crashed, lambda run: loop.learn(run, choice, out, loop.keys(run)), run
    )
    run = run._replace(status=jnp.where(crashed, DIVERGED, run.status))
    run, (episode, _), (record, _) = executor.events(loop._replace(first=first), run, stop)

    acting = (run.status == GOING) & stop.is_ahead_of(run)
    acting &= steps_to_record(run, stop) > 0 if run.stretch else True
    run, choice = executor.only_if(
        acting, lambda both: loop.choose(both[0], loop.keys(both[0])), (run, choice)
    )
    # An action out of range is not sent as it is. `learn` flags its run.
    action = jnp.where(acting, jnp.clip(choice.action, 0, problem.num_actions - 1), jnp.nan)
    return Waiting(run, choice, acting), jnp.stack(jax.tree.leaves((action, episode, record)))
