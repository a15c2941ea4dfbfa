"""The events of a run, as pure functions of its state: a step, an episode's end, a record.

`reference.py` has the same run as one plain loop. `executor.py` strings these together.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.random import fold_in

from tdax.agents.prediction import Predictor
from tdax.core.agent import Agent, Metrics, Step
from tdax.core.errors import InputError
from tdax.core.flow import PyTree, choose_between
from tdax.core.names import MEAN
from tdax.core.problem import EnvState, Obs, Outcome
from tdax.core.spaces import Masked
from tdax.run import checks, divergence, recorders
from tdax.run.keys import AgentKeys, Streams
from tdax.run.protocol import Recording
from tdax.run.recorders import Stretch, Tally

GOING, TERMINATED, OUT_OF_TIME, DIVERGED = range(4)


class Run(NamedTuple):
    """All that a run is between two steps. A checkpoint stores just this."""

    streams: jax.Array  # As one array, from which a CPU's vector instructions read lanes well.
    state: PyTree  # The agent's.
    obs: Obs
    env: EnvState
    status: jax.Array
    scale: jax.Array  # The size of the largest reward or first value, to judge divergence by.
    episodes: jax.Array  # Those that have ended,
    earlier_steps: jax.Array  # and their steps.
    episode: Tally
    stretch: Stretch | None = None  # None if there are no records by step.
    whole: Tally | None = None  # Of every step, if that takes the place of the episodes' rows.
    each: Tally | None = None  # With several environments, of their episodes, as in `rounds.py`.

    @property
    def tally(self) -> Tally:
        """The one that has the metrics."""
        return self.whole or self.episode

    @property
    def keys(self) -> Streams:
        return Streams(*self.streams)

    @property
    def steps(self) -> jax.Array:
        return self.earlier_steps + self.episode.steps


class Choice(NamedTuple):
    """An action, and the measures that were taken before it."""

    action: jax.Array
    measures: Metrics


class Loop(NamedTuple):
    """An agent in its problem, and what is recorded of it."""

    agent: Agent
    recording: Recording = Recording()
    first: Obs = None  # Of the next episode, if the host resets the environment.

    def start(self, key: jax.Array) -> Run:
        """A run before its first step."""
        agent, streams, zero = self.agent, Streams.split(key), jnp.int32(0)
        state = checks.as_arrays(agent.at(0).init(Streams(*streams).init))
        scale, status = divergence.first_scale(agent, state), jnp.int32(GOING)
        run = Run(streams, state, None, None, status, scale, zero, zero, Tally.empty({}))
        run = self._start_episode(self._reset(run))
        out = Outcome(run.obs, run.env, jnp.zeros(()), jnp.array(False), jnp.array(False))
        metrics = jax.eval_shape(
            lambda run: self._learn(run, self.blank_choice(run), out, self.keys(run))[1], run
        )
        for name in metrics.keys() & jax.eval_shape(self._measure, run).keys():
            raise InputError(f"{type(agent).__name__} has two metrics called {name!r}; rename one")
        tally = Tally.empty(metrics)
        run = (
            run._replace(whole=tally) if self.recording.whole_runs else run._replace(episode=tally)
        )
        if self.recording.by_step:
            return run._replace(stretch=Stretch.empty(tally, after_a_record=False))
        return run

    def observation_number(self, run: Run) -> jax.Array:
        """How many observations came before this one, those that ended episodes included."""
        return (run.steps + self._resets(run)).astype(jnp.uint32)

    def keys(self, run: Run) -> AgentKeys:
        return run.keys.for_agent(self.agent, self.observation_number(run))

    def env_key(self, run: Run) -> jax.Array:
        """The key from which the environment's come until it is next reset."""
        return fold_in(run.keys.env, self._resets(run))

    def step(self, run: Run, keys: AgentKeys, env_key: jax.Array) -> Run:
        """The run one step on. The executor draws the keys, since it may do so ahead."""
        problem = self.agent.problem
        run, choice = self.choose(run, keys)
        since_reset = run.steps if problem.continuing else run.episode.steps
        out = problem.step(fold_in(env_key, since_reset), run.env, choice.action)
        return self.learn(run, choice, out, keys)

    def choose(self, run: Run, keys: AgentKeys) -> tuple[Run, Choice]:
        """The first half of a step."""
        agent, measures = self.agent.at(run.steps), self._areas(run)
        state, action = checks.pair(agent, "act", "action", agent.act(run.state, run.obs, keys.act))
        state = checks.same_types(agent, "act", state, run.state)
        return run._replace(state=state), Choice(checks.action(agent, action), measures)

    def blank_choice(self, run: Run) -> Choice:
        return Choice(jnp.int32(0), jax.tree.map(jnp.zeros_like, jax.eval_shape(self._areas, run)))

    def learn(self, run: Run, choice: Choice, out: Outcome, keys: AgentKeys) -> Run:
        """The second half, once the environment has answered."""
        run, metrics = self._learn(run, choice, out, keys)
        if run.stretch:
            stretch = run.stretch._replace(tally=run.stretch.tally.plus(out.reward, metrics))
            run = run._replace(stretch=stretch)
        exact = self.agent.problem.sums_exactly
        whole = run.whole and run.whole.plus(out.reward, metrics)
        return run._replace(episode=run.episode.plus(out.reward, metrics, exact), whole=whole)

    def _learn(
        self, run: Run, choice: Choice, out: Outcome, keys: AgentKeys
    ) -> tuple[Run, Metrics]:
        agent, problem, (action, measures) = self.agent.at(run.steps), self.agent.problem, choice
        out_of_time = run.episode.steps + 1 >= problem.max_steps
        truncated = jnp.array(False) if problem.continuing else out_of_time | out.truncated
        step = Step(run.obs, action, out.reward, out.obs, out.terminated, truncated)
        updated = agent.update(run.state, step, keys.update)
        state, metrics = checks.pair(agent, "update", "metrics", updated)
        state = checks.same_types(agent, "update", state, run.state)
        metrics = checks.named(agent, "update", metrics)

        scale = run.scale if problem.reward_scale else jnp.maximum(run.scale, abs(out.reward))
        sound = divergence.bounded(problem, scale, measures, metrics.pop("value", None))
        sound &= divergence.free_of_nan((run.obs, out.obs))
        if not self.agent.built_in:
            sound &= (action >= 0) & (action < problem.num_actions)
            sound &= run.obs.mask[action] if isinstance(run.obs, Masked) else True
        if problem.may_leave_its_space:  # The run stops on that observation, for the host to name.
            inside = problem.holds(run.obs)
            out, sound = out._replace(obs=choose_between(inside, out.obs, run.obs)), sound & inside
        status = jnp.where(out_of_time | truncated, OUT_OF_TIME, GOING)
        status = jnp.where(sound, jnp.where(out.terminated, TERMINATED, status), DIVERGED)

        metrics |= {MEAN + name: value for name, value in measures.items()}
        if problem.continuing and not isinstance(agent, Predictor):
            if "reward_rate" in metrics:
                raise InputError("tdax records a continuing task's reward_rate; rename your metric")
            metrics["reward_rate"] = out.reward
        run = run._replace(state=state, obs=out.obs, env=out.state, scale=scale)
        return run._replace(status=status.astype(jnp.int32)), metrics

    def next_episode(self, run: Run) -> tuple[Run, Metrics]:
        """Closes the episode that has ended and starts the next. Gives the closed one's row."""
        agent, episode = self.agent.at(run.steps), run.episode
        state = agent.end_episode(run.state, fold_in(run.keys.end, run.episodes))
        closed = run._replace(state=checks.same_types(agent, "end_episode", state, run.state))
        measures = {} if run.whole else self._measure(closed)
        sound = divergence.bounded(agent.problem, run.scale, measures)
        sound &= divergence.finite(episode.reward)
        closed = closed._replace(
            status=jnp.where(sound, GOING, DIVERGED).astype(jnp.int32),
            episodes=run.episodes + 1,
            earlier_steps=run.steps,
            episode=Tally.empty(episode.sums),
            stretch=run.stretch and run.stretch.plus_episode(episode),
        )
        if agent.problem.continuing:  # Only a cut starts an episode, and nothing resets.
            started = choose_between(run.status == TERMINATED, self._start_episode(closed), closed)
        else:
            started = self._start_episode(self._reset(closed))
        return started, {} if run.whole else _blank_unless(
            sound, recorders.episode_row(episode, measures)
        )

    def record(self, run: Run) -> tuple[Run, Metrics]:
        """Closes the stretch since the last record by step, and gives its row."""
        assert run.stretch
        row = recorders.step_row(run.stretch, self._measure(run))
        return run._replace(stretch=Stretch.empty(run.tally, after_a_record=True)), row

    def outcome(self, run: Run) -> Metrics:
        """What is recorded once, when the run has stopped."""
        # No later step would show what the last one did to the weights.
        sound = divergence.finite((self.agent.weights(run.state), run.episode.reward))
        diverged = (run.status == DIVERGED) | ~sound
        if run.whole:
            return recorders.whole_run_row(run.whole, self._measure(run), ~diverged)
        return {"diverged": diverged} | recorders.unfinished_row(run.episode)

    def blank_rows(self, run: Run) -> tuple[Metrics, Metrics]:
        """A row of NaN for an episode, and one for a record by step."""
        measures = jax.tree.map(jnp.zeros_like, jax.eval_shape(self._measure, run))
        by_step = recorders.step_row(run.stretch, measures) if run.stretch else {}
        by_episode = {} if run.whole else recorders.episode_row(run.episode, measures)
        return _blank_unless(False, (by_episode, by_step))

    def _resets(self, run: Run) -> jax.Array | int:
        return 0 if self.agent.problem.continuing else run.episodes

    def _reset(self, run: Run) -> Run:
        if self.agent.problem.hosted:
            return run._replace(obs=self.first)
        obs, env = self.agent.problem.reset(fold_in(run.keys.reset, self._resets(run)))
        return run._replace(obs=obs, env=env)

    def _start_episode(self, run: Run) -> Run:
        state = self.agent.at(run.steps).start_episode(run.state, run.obs, self.keys(run).start)
        return run._replace(state=checks.same_types(self.agent, "start_episode", state, run.state))

    def _areas(self, run: Run) -> Metrics:
        return self._measure(run) if self.recording.areas else {}

    def _measure(self, run: Run) -> Metrics:
        return checks.named(self.agent, "measure", self.agent.at(run.steps).measure(run.state))


def _blank_unless[Rows](flag: jax.Array | bool, rows: Rows) -> Rows:
    return jax.tree.map(lambda value: jnp.where(flag, value, jnp.nan), rows)
