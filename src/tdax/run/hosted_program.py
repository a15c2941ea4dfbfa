"""The compiled functions for a block of runs whose environments are on the host."""

from collections.abc import Callable
from functools import partial
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np
from jax.random import fold_in
from jax.sharding import Sharding

from tdax.core.agent import Agent, Metrics
from tdax.core.flow import PyTree
from tdax.core.lanes import any_lane
from tdax.envs.hosted import HostedProblem
from tdax.run import fingerprint, hosted, kernel
from tdax.run.evaluation import greedy_action
from tdax.run.executor import Stop
from tdax.run.hosted import HEAD, NO_ACTION, STOPPED, Waiting
from tdax.run.keys import seed_key
from tdax.run.layout import Layout
from tdax.run.loop import Run
from tdax.run.program import Device, Numbers, Program
from tdax.run.protocol import Recording


class HostedProgram(Program):
    """Its functions also take the seat of each run's player. A block is one run, or its lanes."""

    _block_runs = 1
    problem: HostedProblem

    def __init__(self, agent: Agent, layout: Layout, recording: Recording) -> None:
        size = HEAD + 2 * cast(HostedProblem, agent.problem).obs_size
        self.blank_news = np.zeros(size, jax.dtypes.canonicalize_dtype(float))
        super().__init__(agent, layout, recording)

    def _blank_run(self) -> Run:
        return jax.eval_shape(self._start_at, np.int32(0), self._numbers, self.blank_news)

    def _start_at(self, seed: jax.Array, numbers: Numbers, news: jax.Array) -> Run:
        first = hosted.observation_in(self.problem, news[-self.problem.obs_size :])
        return self._loop(numbers)._replace(first=first).start(seed_key(seed))

    def _ask(self, seat: jax.Array, action: jax.Array | int) -> jax.Array:
        return hosted.ask(
            seat, jnp.int32(action), jnp.asarray(self.blank_news), self.layout.batched
        )

    def _turn(self, waiting: Waiting, numbers: Numbers, stop: Stop, news: jax.Array) -> Waiting:
        return hosted.turn(self.executor, self._loop(numbers), waiting, stop, news)

    def _advance_by(
        self, as_kernel: kernel.Marker, run: Run, numbers: Numbers, stop: Stop, seat: jax.Array
    ) -> tuple[Run, Metrics, Metrics, Metrics]:
        def once(carry: tuple[PyTree, ...]) -> tuple[PyTree, ...]:
            _, waiting, numbers, stop = carry
            news = self._ask(seat, waiting.request(self.problem))
            waiting, (numbers, stop, _) = as_kernel(self._turn)(waiting, numbers, stop, news)
            return any_lane(waiting.acting), waiting, numbers, stop

        loop = self._loop(numbers)
        carry = jnp.array(True), Waiting.for_nothing(loop, run), numbers, stop
        run, episodes, records, *_ = jax.lax.while_loop(lambda carry: carry[0], once, carry)[1]
        return run, episodes.columns, records.columns, loop.outcome(run)

    def _play_greedily(self, run: Run, numbers: Numbers, seat: jax.Array) -> jax.Array:
        """Acts until the player, which counts the rewards, has stopped."""
        agent, key = self._loop(numbers).agent.at(run.steps), fold_in(run.keys.evaluate, run.steps)

        def once(carry: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
            _, time, action = carry
            news = self._ask(seat, action)
            obs = hosted.observation_in(self.problem, news[HEAD : -self.problem.obs_size])
            action = greedy_action(agent, run.state, obs, fold_in(key, time))
            return any_lane(news[STOPPED] == 0), time + 1, action

        first: tuple[jax.Array, ...] = jnp.array(True), jnp.int32(0), jnp.int32(NO_ACTION)
        return jax.lax.while_loop(lambda carry: carry[0], once, first)[2]

    def _for_the_block(self, one: Callable[..., PyTree], *args: PyTree) -> PyTree:
        if self.layout.batched:
            return jax.vmap(one)(*args)
        return jax.tree.map(lambda x: x[None], one(*jax.tree.map(lambda x: x[0], args)))

    def _lower(self, name: str, place: Sharding) -> kernel.Lowering:
        runs, numbers, integers, news = self._for_each_run(
            place, self._run, self._numbers, np.int32(0), self.blank_news
        )

        def advance(as_kernel: kernel.Marker, *args: PyTree) -> PyTree:
            return self._for_the_block(partial(self._advance_by, as_kernel), *args), None

        if name == "advance":
            why_not = "lanes under vmap" if self.layout.batched else "asked for" * self.layout.plain
            args = runs, numbers, Stop(*[integers] * 3), integers
            return kernel.lower_in_pieces(advance, *args, why_not=why_not)
        if name == "evaluate":
            play = jax.jit(partial(self._for_the_block, self._play_greedily))
            traced = play.trace(runs, numbers, integers)
            return kernel.Lowering(traced.jaxpr, traced.lower())
        if name == "start":
            return self._lower_mapped(self._start_at, place, integers, numbers, news)
        return super()._lower(name, place)

    def digest(self, device: Device, own_calls: int = 0) -> fingerprint.Digest:
        text, complete = super().digest(device, own_calls=1 + bool(self._recording.evaluate))
        identity = self.problem.trial.identity
        return fingerprint.Digest(f"{text} {identity}", complete and identity is not None)
