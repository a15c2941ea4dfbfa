"""Takes a run forward, in the way that suits the device. What is computed never changes."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from tdax.core.agent import Metrics
from tdax.core.flow import when
from tdax.core.lanes import any_lane, masked
from tdax.run.keys import AgentKeys
from tdax.run.loop import DIVERGED, GOING, Loop, Run
from tdax.run.rounds import Rounds

_KEYS_AHEAD = 128
type _Row = tuple[Metrics, jax.Array]  # With whether it is a real one, and not a blank.


class Stop(NamedTuple):
    """A run pauses at this many steps or episodes, and is recorded `every` so many steps."""

    steps: jax.Array | int
    episodes: jax.Array | int
    every: jax.Array | int

    def is_ahead_of(self, run: Run) -> jax.Array:
        return (run.steps < self.steps) & (run.episodes < self.episodes)


def steps_to_record(run: Run, stop: Stop) -> jax.Array:
    assert run.stretch
    return jnp.where(run.stretch.after_a_record, stop.every - run.stretch.tally.steps, 0)


class Table(NamedTuple):
    """The rows of one call. A lane with nothing to add to a row leaves NaN there."""

    columns: Metrics
    used: jax.Array

    @classmethod
    def empty(cls, blank: Metrics, room: int) -> Table:
        return cls({name: jnp.full(room, value) for name, value in blank.items()}, jnp.int32(0))

    def add(self, row: Metrics, counts: jax.Array) -> Table:
        columns = {
            name: lax.dynamic_update_index_in_dim(column, row[name], jnp.uint32(self.used), 0)
            for name, column in self.columns.items()
        }
        return Table(columns, self.used + (any_lane(counts) if columns else 0))

    def extend(self, rows: Metrics, counts: jax.Array) -> Table:
        """With those of several `rows` that count."""
        places = self.used + jnp.cumsum(counts) - 1
        columns = {
            name: column.at[jnp.where(counts, places, len(column))].set(rows[name], mode="drop")
            for name, column in self.columns.items()
        }
        return Table(columns, self.used + (counts.sum(dtype=jnp.int32) if columns else 0))


class _KeysAhead:
    """The agent's keys for the next observations. A CPU draws many at the cost of a few."""

    def __init__(self, loop: Loop, run: Run) -> None:
        # Each word has its own array, so that XLA works out only those that the agent reads.
        def words(number: jax.Array) -> list[list[jax.Array]]:
            return [
                list(jax.random.key_data(key)) for key in run.keys.for_agent(loop.agent, number)
            ]

        self._loop, self._first = loop, loop.observation_number(run)
        self._words = jax.vmap(words)(self._first + jnp.arange(_KEYS_AHEAD, dtype=jnp.uint32))

    def left(self, run: Run) -> jax.Array:
        return _KEYS_AHEAD - (self._loop.observation_number(run) - self._first).astype(jnp.int32)

    def start_of(self, run: Run) -> jax.Array:
        """Where the episode began among these keys. Found once, it speeds a small step."""
        return self._loop.observation_number(run) - self._first - jnp.uint32(run.episode.steps)

    def step(self, run: Run, env_key: jax.Array, start: jax.Array) -> Run:
        place = (start + jnp.uint32(run.episode.steps)) % _KEYS_AHEAD
        kind = jax.random.key_impl(env_key)
        keys = (
            jax.random.wrap_key_data(jnp.stack([w[place] for w in words]), impl=kind)
            for words in self._words
        )
        return self._loop.step(run, AgentKeys(*keys), env_key)


class _Carry(NamedTuple):
    run: Run
    episodes: Table
    records: Table


class Executor(NamedTuple):
    """How a run is computed.

    Attributes:
        lanes: Whether other runs step beside it under `vmap`, so that it must be masked when idle.
        stride: Steps between two looks at the lanes. A GPU's host must read each such condition.
        wait: Whether lanes wait for each other at an episode's end, to share a costly one. If not,
            no condition is read at all, and a call lasts `room` strides however far the runs get.
    """

    lanes: bool = False
    stride: int = 1
    wait: bool = True

    def only_if[T](self, flag: jax.Array, change: Callable[[T], T], state: T) -> T:
        return (masked if self.lanes else when)(flag, change, state)

    def events(self, loop: Loop, run: Run, stop: Stop) -> tuple[Run, _Row, _Row]:
        """Closes the episode if it has ended, and takes a record if one is due."""
        episode, ended = loop.blank_rows(run)[0], (run.status != GOING) & (run.status != DIVERGED)
        run, episode = self.only_if(ended, lambda both: loop.next_episode(both[0]), (run, episode))
        run, record = self._record_if_due(loop, run, stop)
        return run, (episode, ended), record

    def _record_if_due(self, loop: Loop, run: Run, stop: Stop) -> tuple[Run, _Row]:
        record, due = loop.blank_rows(run)[1], jnp.array(False)
        if run.stretch:
            due = (steps_to_record(run, stop) == 0) & (run.status != DIVERGED)
            run, record = self.only_if(due, lambda both: loop.record(both[0]), (run, record))
        return run, (record, due)

    def advance(self, loop: Loop, run: Run, stop: Stop, room: int) -> tuple[Run, Metrics, Metrics]:
        """The run at `stop`, or sooner if it diverges or fills `room` rows; and its new rows."""
        no_episode, no_record = loop.blank_rows(run)

        def wanted(run: Run) -> jax.Array:
            due = steps_to_record(run, stop) == 0 if run.stretch else False
            return (run.status != DIVERGED) & (stop.is_ahead_of(run) | due)

        def turn(carry: _Carry, ahead: _KeysAhead | None = None) -> _Carry:
            """Steps up to the next event, and deals with that."""
            run, episodes, records = carry
            count = jnp.where(wanted(run), stop.steps - run.steps, 0)
            count = jnp.minimum(count, steps_to_record(run, stop)) if run.stretch else count
            if isinstance(loop, Rounds):
                left = jnp.minimum(stop.episodes - run.episodes, room - episodes.used)
                run, rows, closed = loop.take(run, count, left)
                run, record = self._record_if_due(loop, run, stop)
                return _Carry(run, episodes.extend(rows, closed), records.add(*record))
            if ahead:
                going = _going_for(run, jnp.minimum(count, ahead.left(run)))
                run = lax.while_loop(
                    going,
                    partial(ahead.step, env_key=loop.env_key(run), start=ahead.start_of(run)),
                    run,
                )
            else:
                run = self._steps_in_lanes(loop, run, count)
            run, episode, record = self.events(loop, run, stop)
            return _Carry(
                run, episodes.add(*episode), records.add(*record) if run.stretch else records
            )

        def goes_on(carry: _Carry) -> jax.Array:
            has_room = jnp.maximum(carry.episodes.used, carry.records.used) < room
            return any_lane(wanted(carry.run)) & has_room

        def turns_on_keys_ahead(carry: _Carry) -> _Carry:
            ahead = _KeysAhead(loop, carry.run)
            return lax.while_loop(
                lambda c: goes_on(c) & (ahead.left(c.run) > 0), lambda c: turn(c, ahead), carry
            )

        carry = _Carry(run, Table.empty(no_episode, room), Table.empty(no_record, room))
        if isinstance(loop, Rounds):
            carry = lax.while_loop(goes_on, turn, carry)
        elif self.wait:
            carry = lax.while_loop(goes_on, turn if self.lanes else turns_on_keys_ahead, carry)
        else:
            carry = _repeat(room, turn, carry)
        return carry.run, carry.episodes.columns, carry.records.columns

    def _steps_in_lanes(self, loop: Loop, run: Run, count: jax.Array) -> Run:
        going, env_key = _going_for(run, count), loop.env_key(run)

        def step(run: Run) -> Run:
            keys = loop.keys(run)
            return masked(going(run), lambda run: loop.step(run, keys, env_key), run)

        def stride(run: Run) -> Run:
            return _repeat(self.stride, step, run)

        if not self.wait:
            return stride(run)
        return lax.while_loop(lambda run: any_lane(going(run)), stride, run)


def _going_for(run: Run, count: jax.Array) -> Callable[[Run], jax.Array]:
    """Whether a later state of `run` is in the same episode, and under `count` steps on."""
    last = run.episode.steps + count
    return lambda run: (run.status == GOING) & (run.episode.steps < last)


def _repeat[T](count: int, change: Callable[[T], T], carry: T) -> T:
    if count == 1:
        return change(carry)
    return lax.fori_loop(0, count, lambda _, carry: change(carry), carry)
