"""A run whose environment is on the host: a compiled loop that calls Python once for each step.

A turn learns from the news of the last action, and chooses the next. It calls nothing outside
JAX, so on a CPU it is one kernel.
"""

import itertools
import weakref
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.buffer_callback import buffer_callback
from jax.flatten_util import ravel_pytree

from tdax.core.problem import Obs, Outcome, Problem
from tdax.run.executor import Executor, Stop, Table, steps_to_record
from tdax.run.loop import DIVERGED, GOING, Choice, Loop, Run
from tdax.run.program import ROOM

# The first numbers of the news. Then come the next observation and the next episode's first.
REWARD, TERMINATED, TRUNCATED, STOPPED, HEAD = range(5)
NO_ACTION = -1


class Player(Protocol):
    def play(self, action: int) -> np.ndarray:
        """The news after `action`, which may be `NO_ACTION`. It must not raise."""


# A compiled program holds only numbers, so it finds its player by one.
_players, _seats = weakref.WeakValueDictionary[int, Player](), itertools.count()


def seat(player: Player) -> int:
    _players[number := next(_seats)] = player
    return number


def ask(number: jax.Array, action: jax.Array, like: jax.Array, lanes: bool) -> jax.Array:
    """The news from the player with that seat `number`."""
    request = jnp.stack([number, action])
    if not lanes:
        return buffer_callback(_play_one, jax.ShapeDtypeStruct(like.shape, like.dtype))(request)
    # This takes 25 times as long, but also works from an accelerator. It would narrow a float64.
    shape = jax.ShapeDtypeStruct((*like.shape, like.itemsize), np.uint8)
    news = jax.pure_callback(_play_lanes, shape, request, vmap_method="broadcast_all")
    return jax.lax.bitcast_convert_type(news, like.dtype)


def _play_one(context: object, news: Any, request: Any) -> None:
    number, action = np.asarray(request).tolist()
    np.asarray(news)[:] = _players[number].play(action)


def _play_lanes(requests: jax.Array) -> np.ndarray:
    news = np.stack([_players[number].play(action) for number, action in requests.tolist()])
    return news[..., None].view(np.uint8)


def observation_in(problem: Problem, row: jax.Array) -> Obs:
    """The observation that `row` holds as floats."""
    blank = problem.blank_obs()
    floats = ravel_pytree(jax.tree.map(lambda x: x.astype(float), blank))[1](row)
    return jax.tree.map(lambda x, like: x.astype(like.dtype), floats, blank)


class Waiting(NamedTuple):
    """A run with its new rows, and the action whose news it waits for, if it is `acting`."""

    run: Run
    episodes: Table
    records: Table
    choice: Choice
    acting: jax.Array

    @classmethod
    def for_nothing(cls, loop: Loop, run: Run) -> Waiting:
        episodes, records = (Table.empty(blank, ROOM) for blank in loop.blank_rows(run))
        return cls(run, episodes, records, loop.blank_choice(run), jnp.array(False))

    def request(self, problem: Problem) -> jax.Array:
        # An action out of range is not sent as it is. `learn` flags its run.
        action = jnp.clip(self.choice.action, 0, problem.num_actions - 1)
        return jnp.where(self.acting, action, NO_ACTION)


def turn(executor: Executor, loop: Loop, waiting: Waiting, stop: Stop, news: jax.Array) -> Waiting:
    run, episodes, records, choice, acting = waiting
    obs, first = (observation_in(loop.agent.problem, row) for row in jnp.split(news[HEAD:], 2))
    out = Outcome(obs, None, news[REWARD], news[TERMINATED] > 0, news[TRUNCATED] > 0)
    crashed = news[STOPPED] > 0

    def learn(run: Run) -> Run:
        return loop.learn(run, choice, out, loop.keys(run))

    def choose(both: tuple[Run, Choice]) -> tuple[Run, Choice]:
        return loop.choose(both[0], loop.keys(both[0]))

    run = executor.only_if(acting & ~crashed, learn, run)
    run = run._replace(status=jnp.where(crashed, DIVERGED, run.status))
    run, episode, record = executor.events(loop._replace(first=first), run, stop)
    episodes, records = episodes.add(*episode), records.add(*record)
    acting = (run.status == GOING) & stop.is_ahead_of(run)
    acting &= jnp.maximum(episodes.used, records.used) < ROOM
    acting &= steps_to_record(run, stop) > 0 if run.stretch else True
    run, choice = executor.only_if(acting, choose, (run, choice))
    return Waiting(run, episodes, records, choice, acting)
