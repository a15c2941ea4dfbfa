"""The compiled functions for a block of runs whose environments are on the host."""

from typing import cast

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Sharding

from tdax.core.agent import Agent, Metrics
from tdax.envs.hosted import HostedProblem
from tdax.run import fingerprint, hosted, kernel
from tdax.run.evaluation import greedy_action
from tdax.run.executor import Stop
from tdax.run.keys import seed_key
from tdax.run.layout import Layout
from tdax.run.loop import Choice, Run
from tdax.run.program import Device, Numbers, Program
from tdax.run.protocol import Recording


class HostedProgram(Program):
    """`advance` is one turn of each run, and `evaluate` one greedy action."""

    _block_bytes, _block_runs = 2**26, 16
    problem: HostedProblem

    def __init__(self, agent: Agent, layout: Layout, recording: Recording) -> None:
        self._row = jax.eval_shape(lambda: jnp.zeros(cast(HostedProblem, agent.problem).obs_size))
        super().__init__(agent, layout, recording)
        self.functions.append("outcome")
        shapes = jax.eval_shape(self._blanks, self._run, self._numbers)
        self.choice, self._columns = shapes

    def _blanks(self, run: Run, numbers: Numbers) -> tuple[Choice, tuple[Metrics, Metrics]]:
        loop = self._loop(numbers)
        return loop.blank_choice(run), loop.blank_rows(run)

    def _blank_run(self) -> Run:
        return jax.eval_shape(self._start_at, np.int32(0), self._numbers, self._row)

    def _start_at(self, seed: jax.Array, numbers: Numbers, first: jax.Array) -> Run:
        loop = self._loop(numbers)._replace(first=hosted.observation_in(self.problem, first))
        return loop.start(seed_key(seed))

    def _turn(
        self, waiting: hosted.Waiting, numbers: Numbers, stop: Stop, news: jax.Array
    ) -> tuple[hosted.Waiting, jax.Array]:
        return hosted.turn(self.executor, self._loop(numbers), waiting, stop, news)

    def _greedy(self, run: Run, numbers: Numbers, row: jax.Array, time: jax.Array) -> jax.Array:
        key = jax.random.fold_in(jax.random.fold_in(run.keys.evaluate, run.steps), time)
        agent = self._loop(numbers).agent.at(run.steps)
        return greedy_action(agent, run.state, hosted.observation_in(self.problem, row), key)

    def _outcome(self, run: Run, numbers: Numbers) -> Metrics:
        return self._loop(numbers).outcome(run)

    def _lower(self, name: str, place: Sharding) -> kernel.Lowering:
        news = jax.ShapeDtypeStruct((hosted.HEAD + 2 * self._row.size,), self._row.dtype)
        waiting, numbers, integers, rows, news = self._for_each_run(
            place,
            hosted.Waiting(self._run, self.choice, jnp.array(False)),
            self._numbers,
            np.int32(0),
            self._row,
            news,
        )
        match name:
            case "start":
                return self._lower_mapped(self._start_at, place, integers, numbers, rows)
            case "advance":
                return self._lower_loop(self._turn, waiting, numbers, Stop(*[integers] * 3), news)
            case "evaluate":
                return self._lower_mapped(self._greedy, place, waiting.run, numbers, rows, integers)
            case "outcome":
                return self._lower_mapped(self._outcome, place, waiting.run, numbers)
        return super()._lower(name, place)

    def columns(self, device: Device) -> tuple[list[str], list[str]]:
        return sorted(self._columns[0]), sorted(self._columns[1])

    def digest(self, device: Device) -> fingerprint.Digest:
        (text, complete), identity = super().digest(device), self.problem.trial.identity
        return fingerprint.Digest(f"{text} {identity}", complete and identity is not None)
