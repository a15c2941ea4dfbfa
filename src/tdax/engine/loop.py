"""One run of one agent: the loop that every agent shares."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from tdax.agent import Agent, Experience, Report
from tdax.lanes import any_lane, keep, this_lane, when

NO_BUDGET = 2**31 - 1
_INIT, _RESET, _ENV, _NOISE, _END, _DIAGNOSE = range(6)


class Noise(NamedTuple):
    """The agent's random numbers. The n-th draw depends on the run's key and n alone."""

    drawn: jax.Array
    ahead: Any


class Run(NamedTuple):
    keys: jax.Array
    agent: Any
    place: Any
    noise: Noise
    episodes: jax.Array
    steps: jax.Array
    diverged: jax.Array


class _Episode(NamedTuple):
    run: Run
    action: jax.Array
    steps: jax.Array
    total: jax.Array
    ended: jax.Array


def start(agent: Agent, key: jax.Array, ahead: int = 0) -> Run:
    """A run before its first episode. `ahead` draws that many steps' noise at a time."""
    keys = jax.random.split(key, 6)
    block = jax.eval_shape(lambda: _draw_block(agent, keys, 0, ahead)) if ahead else None
    noise = Noise(jnp.uint32(0), jax.tree.map(jnp.zeros_like, block))
    state = _strong(agent.at(0).init(keys[_INIT]))
    place = agent.problem.reset(keys[_RESET])
    return Run(keys, state, place, noise, jnp.int32(0), jnp.int32(0), jnp.array(False))


def advance(
    agent: Agent, run: Run, episodes: jax.Array | int, budget: jax.Array | int, room: int
) -> tuple[Run, Report]:
    """Plays `episodes` more, unless the run diverges or has taken `budget` steps.

    Gives records of shape `[room]`, which are NaN for episodes that were not finished.
    """

    def wanted(run: Run) -> jax.Array:
        return ~run.diverged & (run.steps < budget)

    def one(carry: tuple[Any, Run, Report]) -> tuple[Any, Run, Report]:
        row, run, records = carry
        run, record = _episode(agent, run, budget)
        return row + 1, run, {name: records[name].at[row].set(record[name]) for name in records}

    records = {
        name: jnp.full(room, jnp.nan) for name in ("steps", "episode_return", *agent.reports)
    }
    return jax.lax.while_loop(
        lambda carry: (carry[0] < episodes) & any_lane(wanted(carry[1])), one, (0, run, records)
    )[1:]


def diagnose(agent: Agent, run: Run) -> Report:
    key = jax.random.fold_in(run.keys[_DIAGNOSE], run.episodes)
    return agent.at(run.steps).diagnose(run.agent, key)


def _episode(agent: Agent, run: Run, budget: jax.Array | int) -> tuple[Run, Report]:
    problem = agent.problem
    # Keys come from the episode's number, so agents on one seed meet the same environment.
    reset_key, env_key, end_key = (
        jax.random.fold_in(run.keys[stream], run.episodes) for stream in (_RESET, _ENV, _END)
    )

    def going(now: _Episode) -> jax.Array:
        return ~now.ended & ~now.run.diverged & (now.run.steps < budget)

    def step(now: _Episode) -> _Episode:
        active, run = this_lane(going(now)), now.run
        obs, env_state = run.place
        out = problem.step(jax.random.fold_in(env_key, now.steps), env_state, now.action)
        truncated = out.truncated | (now.steps + 1 >= problem.max_steps)
        seen = Experience(obs, now.action, out.reward, out.obs, out.terminated, truncated)
        noise, draw = _draw(agent, run)
        state, action, value = agent.at(run.steps).step(run.agent, seen, draw, active)
        moved = run._replace(
            agent=None,
            place=(out.obs, out.state),
            noise=noise,
            steps=run.steps + 1,
            diverged=~(value <= problem.value_bound),
        )
        new = _Episode(
            moved, action, now.steps + 1, now.total + out.reward, out.terminated | truncated
        )
        new = keep(active, new, now._replace(run=run._replace(agent=None)))
        return new._replace(run=new.run._replace(agent=state))

    if problem.continuing:
        place = run.place[0], run.place[1].replace(time=jnp.zeros_like(run.place[1].time))
    else:
        place = problem.reset(reset_key)
    noise, draw = _draw(agent, run)
    state, action = agent.at(run.steps).begin(run.agent, place[0], draw)
    run = run._replace(agent=state, place=place, noise=noise)
    now = _Episode(run, action, jnp.int32(0), jnp.zeros(()), jnp.array(False))
    now = jax.lax.while_loop(lambda now: any_lane(going(now)), step, now)

    run, finished = now.run, now.ended & ~now.run.diverged

    def close(carry: tuple[Any, Report]) -> tuple[Any, Report]:
        return agent.at(run.steps).end(carry[0], run.episodes + 1, end_key)

    blank = {name: jnp.zeros(()) for name in agent.reports}
    state, report = when(finished, close, (run.agent, blank))
    diverged = run.diverged
    for value in report.values():
        diverged |= ~(abs(value) <= problem.value_bound)
    record = {"steps": now.steps, "episode_return": now.total} | report
    run = run._replace(agent=state, episodes=run.episodes + finished, diverged=diverged)
    return run, {name: jnp.where(finished & ~diverged, v, jnp.nan) for name, v in record.items()}


def _draw(agent: Agent, run: Run) -> tuple[Noise, Any]:
    drawn, block = run.noise
    if block is None:
        return Noise(drawn + 1, None), agent.draw(jax.random.fold_in(run.keys[_NOISE], drawn))
    ahead = len(jax.tree.leaves(block)[0])
    block = when(drawn % ahead == 0, lambda _: _draw_block(agent, run.keys, drawn, ahead), block)
    return Noise(drawn + 1, block), jax.tree.map(lambda x: x[drawn % ahead], block)


def _draw_block(agent: Agent, keys: jax.Array, first: Any, count: int) -> Any:
    numbers = first + jnp.arange(count, dtype=jnp.uint32)
    return jax.vmap(lambda n: agent.draw(jax.random.fold_in(keys[_NOISE], n)))(numbers)


def _strong(tree: Any) -> Any:
    """Python numbers in a user's state become arrays of a fixed type."""
    return jax.tree.map(lambda x: jnp.asarray(x, jnp.result_type(x)), tree)
