"""The plain loop that defines a run. Every executor is tested to give what it gives."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import jax
from jax.random import fold_in, split

from tdax.core.agent import Agent, Metrics, Step
from tdax.core.flow import PyTree, choose_between
from tdax.run.keys import Streams


class Moment(NamedTuple):
    state: PyTree
    step: Step | None = None
    metrics: Metrics = {}
    closed: PyTree = None  # If the step ended an episode, the state before the next began.


def plain_run(agent: Agent, key: jax.Array) -> Iterator[Moment]:
    """The agent's state at the start and after each step, without end."""
    scheduled = partial(_scheduled, agent)
    start, act, update, end = map(scheduled, ("start_episode", "act", "update", "end_episode"))
    problem, keys = agent.problem, Streams(*Streams.split(key))
    reset, env_step = jax.jit(problem.reset), jax.jit(problem.step)
    steps = episodes = length = resets = since_reset = 0

    obs, env = reset(fold_in(keys.reset, 0))
    state = start(0, scheduled("init")(0, keys.init), obs, keys.for_agent(agent, 0).start)
    yield Moment(state)
    while True:
        own = keys.for_agent(agent, steps + resets)
        state, action = act(steps, state, obs, own.act)
        action = jax.numpy.int32(action)
        out = env_step(fold_in(fold_in(keys.env, resets), since_reset), env, action)
        # A continuing task's time limit only ends a window, of which `update` hears nothing.
        out_of_time = length + 1 == problem.max_steps
        truncated = (out.truncated | out_of_time) & (not problem.continuing)
        step = Step(obs, action, out.reward, out.obs, out.terminated, truncated)
        state, metrics = update(steps, state, step, own.update)
        obs, env = out.obs, out.state
        steps, length, since_reset = steps + 1, length + 1, since_reset + 1
        closed = None
        if out.terminated or truncated or out_of_time:
            state = end(steps, state, fold_in(keys.end, episodes))
            episodes, length, closed = episodes + 1, 0, state
            if not problem.continuing:
                resets, since_reset = resets + 1, 0
                obs, env = reset(fold_in(keys.reset, resets))
            if out.terminated or truncated:
                state = start(steps, state, obs, keys.for_agent(agent, steps + resets).start)
        yield Moment(state, step, metrics, closed)


def plain_rounds(agent: Agent, key: jax.Array) -> Iterator[Moment]:
    """The same for several environments: the state at the start, and after each round of steps."""
    problem, count, keys = agent.problem, agent.environments, Streams(*Streams.split(key))
    reset, env_step = jax.jit(jax.vmap(problem.reset)), jax.jit(jax.vmap(problem.step))
    act, update = (_scheduled(agent, method) for method in ("act", "update"))

    obs, env = reset(split(fold_in(keys.reset, 0), count))
    state, lengths = _scheduled(agent, "init")(0, keys.init), jax.numpy.zeros(count)
    yield Moment(state)
    for number in itertools.count():
        own = keys.for_agent(agent, number)
        state, actions = act(number * count, state, obs, own.act)
        out = env_step(split(fold_in(keys.env, number), count), env, actions)
        truncated = out.truncated | (lengths + 1 == problem.max_steps)
        step = Step(obs, actions, out.reward, out.obs, out.terminated, truncated)
        state, metrics = update(number * count, state, step, own.update)
        ended, fresh = (
            out.terminated | truncated,
            reset(split(fold_in(keys.reset, number + 1), count)),
        )
        obs, env = jax.vmap(choose_between)(ended, fresh, (out.obs, out.state))
        lengths = (lengths + 1) * ~ended
        yield Moment(state, step, metrics)


def _scheduled(agent: Agent, method: str) -> Callable[..., PyTree]:
    """The method, after a first argument of the steps so far, which set the schedules."""
    return jax.jit(lambda steps, *args: getattr(agent.at(steps), method)(*args))
