"""A run with several environments, which step together in rounds.

Their steps are counted one environment after another, so a run can pause inside a round. The agent
learns from a round only once all of it is counted. Until then the round is worked out afresh.
"""

import jax
import jax.numpy as jnp
from jax.random import fold_in, split

from tdax.core.agent import Agent, Metrics, Step
from tdax.core.errors import InputError
from tdax.core.flow import PyTree, choose_between, when
from tdax.run import checks, divergence, recorders
from tdax.run.keys import Streams
from tdax.run.loop import DIVERGED, GOING, Loop, Run
from tdax.run.protocol import Recording
from tdax.run.recorders import Stretch, Tally


def loop_for(agent: Agent, recording: Recording) -> Loop:
    return (Rounds if agent.environments > 1 else Loop)(agent, recording)


class Rounds(Loop):
    def start(self, key: jax.Array) -> Run:
        streams, zero, empty = Streams.split(key), jnp.int32(0), Tally.empty({})
        state = checks.as_arrays(self.agent.at(0).init(Streams(*streams).init))
        scale, status = divergence.first_scale(self.agent, state), jnp.int32(GOING)
        obs, env, each = self._fresh(Streams(*streams), zero)
        stretch = Stretch.empty(empty, after_a_record=False) if self.recording.by_step else None
        whole = empty if self.recording.whole_runs else None
        return Run(streams, state, obs, env, status, scale, zero, zero, empty, stretch, whole, each)

    def _fresh(self, keys: Streams, number: jax.Array) -> tuple[PyTree, PyTree, Tally]:
        """The start of an episode in each environment."""
        own = split(fold_in(keys.reset, number), self.agent.environments)
        return jax.vmap(lambda key: (*self.agent.problem.reset(key), Tally.empty({})))(own)

    def take(
        self, run: Run, steps: jax.Array, episodes: jax.Array
    ) -> tuple[Run, Metrics, jax.Array]:
        """Goes on to the round's end, or by at most so many steps or episodes.

        Also gives a row for each environment, and whether that is of an episode which has ended.
        """
        problem, count = self.agent.problem, self.agent.environments
        number, counted = jnp.divmod(run.steps, count)
        agent, keys = self.agent.at(number * count), run.keys.for_agent(self.agent, number)
        state, actions = agent.act(run.state, run.obs, keys.act)
        out = jax.vmap(problem.step)(split(fold_in(run.keys.env, number), count), run.env, actions)
        each = jax.vmap(lambda tally, reward: tally.plus(reward, {}))(run.each, out.reward)
        truncated = out.truncated | (each.steps >= problem.max_steps)
        ended = out.terminated | truncated

        new = (jnp.arange(count) >= counted) & (jnp.arange(count) - counted < steps)
        new &= jnp.cumsum(new & ended) - (new & ended) < episodes
        closed, taken = new & ended, new.sum(dtype=jnp.int32)

        def finish(run: Run) -> Run:
            step = Step(run.obs, actions, out.reward, out.obs, out.terminated, truncated)
            learned, metrics = agent.update(run.state, step, keys.update)
            if metrics.keys() - {"value"}:
                raise InputError("with several environments, update can give no metrics to record")
            fresh = self._fresh(run.keys, number + 1)
            obs, env, tallies = jax.vmap(choose_between)(ended, fresh, (out.obs, out.state, each))
            scale = jnp.maximum(run.scale, abs(out.reward).max())
            sound = divergence.bounded(problem, scale, {}, metrics.get("value"))
            sound &= divergence.free_of_nan(out.obs) & divergence.finite(each.reward)
            sound &= jax.vmap(problem.holds)(obs).all() if problem.may_leave_its_space else True
            status = jnp.where(sound, GOING, DIVERGED).astype(jnp.int32)
            return run._replace(
                state=learned, obs=obs, env=env, each=tallies, scale=scale, status=status
            )

        run = when(new[-1], finish, run._replace(state=choose_between(new[-1], state, run.state)))

        def plus(tally: Tally) -> Tally:
            reward = tally.reward.plus(jnp.sum(out.reward, where=new))
            return tally._replace(steps=tally.steps + taken, reward=reward)

        ends = closed.sum(dtype=jnp.int32)
        run = run._replace(
            earlier_steps=run.earlier_steps + taken,
            episodes=run.episodes + ends,
            whole=run.whole and plus(run.whole),
        )
        if stretch := run.stretch:
            returns = stretch.returns.plus(jnp.sum(each.reward.value, where=closed))
            stretch = Stretch(
                plus(stretch.tally), stretch.episodes + ends, returns, stretch.after_a_record
            )
        rows = {} if run.whole else recorders.episode_row(each, self._measure(run))
        return run._replace(stretch=stretch), rows, closed

    def outcome(self, run: Run) -> Metrics:
        """The first environment's episode stands for those under way."""
        return super().outcome(run._replace(episode=jax.tree.map(lambda x: x[0], run.each)))
