"""Many settings of one prediction learner, on the one stream of steps that a seed gives them all.

The behaviour policy does not depend on what is learned, so the environment's work is done once,
and vector instructions span the settings.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Sharding

from tdax.agents.linear import LinearState
from tdax.agents.prediction import VECTOR, Predictor
from tdax.core.agent import Agent, Metrics, Step
from tdax.core.flow import PyTree
from tdax.core.names import MEAN
from tdax.core.problem import Obs
from tdax.core.settings import internal
from tdax.core.sums import Sum
from tdax.run import divergence, kernel, recorders
from tdax.run.executor import Executor, Stop
from tdax.run.keys import seed_key
from tdax.run.loop import Loop
from tdax.run.program import Device, Numbers, Program, numbers_of, with_numbers
from tdax.run.protocol import NO_LIMIT, Recording
from tdax.run.rows import Columns

_SEEDS_A_CALL = 5
# Lanes last, where they are next to each other in memory.
_AXES = LinearState._make([-1, None, None, None])


class CrowdState(NamedTuple):
    lanes: LinearState
    areas: dict[str, Sum]
    scale: jax.Array
    sound: jax.Array


class Crowd(Agent[CrowdState]):
    """Each number of the predictor's learner has a lane for each setting."""

    predictor: Predictor = internal(traced=True)
    draws_once = True

    def each(
        self,
        work: Callable[..., PyTree],
        lanes: LinearState | None,
        *rest: PyTree,
        axes: PyTree = 0,
    ) -> PyTree:
        """`work(predictor, state, *rest)` in each lane."""
        learner = self.predictor.learner

        def one(numbers: PyTree, own: PyTree) -> PyTree:
            return work(self.predictor.replace(learner=with_numbers(learner, numbers)), own, *rest)

        numbers = [jnp.broadcast_to(x, VECTOR) for x in jax.tree.leaves(learner) if not callable(x)]
        return jax.vmap(one, (0, lanes and _AXES), axes)(numbers, lanes)

    def init(self, key: jax.Array) -> CrowdState:
        lanes = self.each(lambda one, _: one.init(key), None, axes=_AXES)
        areas = dict.fromkeys(self.predictor.errors, Sum(jnp.zeros(VECTOR), jnp.zeros(VECTOR)))
        scale = self.each(divergence.first_scale, lanes)
        return CrowdState(lanes, areas, scale, jnp.ones(VECTOR, bool))

    def start_episode(self, state: CrowdState, obs: Obs, key: jax.Array) -> CrowdState:
        return state._replace(lanes=self.predictor.start_episode(state.lanes, obs, key))

    def act(self, state: CrowdState, obs: Obs, key: jax.Array) -> tuple[CrowdState, jax.Array]:
        return state, state.lanes.action

    def update(self, state: CrowdState, step: Step, key: jax.Array) -> tuple[CrowdState, Metrics]:
        """It sums each lane's errors itself, since a lane that diverges must not stop the run."""
        errors = self.each(Predictor.measure, state.lanes)
        within = jax.vmap(divergence.bounded, (None, 0, 0))(self.problem, state.scale, errors)
        lanes, _ = self.each(Predictor.update, state.lanes, step, key, axes=(_AXES, None))
        areas = {name: total.plus(errors[name]) for name, total in state.areas.items()}
        return CrowdState(lanes, areas, state.scale, state.sound & within), {}

    def end_episode(self, state: CrowdState, key: jax.Array) -> CrowdState:
        return state._replace(lanes=self.each(Predictor.end_episode, state.lanes, key, axes=_AXES))


class CrowdProgram(Program):
    """One call takes `VECTOR` settings from start to end, on each of a few seeds."""

    def __init__(self, agent: Agent, *rest: PyTree) -> None:
        super().__init__(agent, *rest)
        self.functions, self.width = ["advance"], _SEEDS_A_CALL

    def _whole_run(
        self, seed: jax.Array, tables: Numbers, settings: Numbers, steps: jax.Array
    ) -> Metrics:
        learner, rest = _parted(self._agent)
        predictor = with_numbers(rest, tables).replace(learner=with_numbers(learner, settings))
        crowd = Crowd(problem=self.problem, predictor=predictor)
        loop = Loop(crowd, Recording(whole_runs=True))
        run = Executor().advance(
            loop, loop.start(seed_key(seed)), Stop(steps, NO_LIMIT, NO_LIMIT), 1
        )[0]
        state, whole = run.state, run.whole
        assert whole

        def outcome(areas: dict[str, Sum], errors: Metrics, sound: jax.Array) -> Metrics:
            sums = {MEAN + name: area for name, area in areas.items()}
            return recorders.whole_run_row(whole._replace(sums=sums), errors, sound)

        finite = crowd.each(lambda one, own: divergence.finite(one.weights(own)), state.lanes)
        errors = crowd.each(Predictor.measure, state.lanes)
        return jax.vmap(outcome)(state.areas, errors, state.sound & finite)

    def _lower(self, name: str, place: Sharding) -> kernel.Lowering:
        learner, rest = _parted(self._agent)
        settings = [np.resize(each, VECTOR) for each in numbers_of(learner)]
        seeds, *args = self._for_each_run(
            place, np.int32(0), numbers_of(rest), settings, np.int32(0)
        )

        def in_turn(seeds: jax.Array, *args: PyTree) -> tuple[jax.Array, Metrics]:
            return seeds, jax.lax.map(lambda own: self._whole_run(*own), (seeds, *args))

        return kernel.lower(in_turn, seeds, *args, dense=True)

    def sizes(self, device: Device) -> dict[str, int]:
        (_, row), _ = self.lowering("advance", device).lowered.out_info
        return {name: 1 for name, value in row.items() if value.ndim == 3}

    def run(
        self, agents: list[Agent], seeds: np.ndarray, steps: int, device: Device
    ) -> Iterator[Columns]:
        """`[agents, seeds, ...]` results, a few seeds at a time. The agents have one `gamma`."""
        each = zip(*(numbers_of(_parted(agent)[0]) for agent in agents), strict=True)
        settings = [np.tile(np.resize(own, VECTOR), (self.width, 1)) for own in each]
        for some in np.split(seeds, range(self.width, len(seeds), self.width)):
            padded = np.resize(some, self.width).astype(np.int32)
            own = (numbers_of(_parted(agents[0].for_seed(seed))[1]) for seed in padded.tolist())
            tables = list(map(np.stack, zip(*own, strict=True)))
            budgets = np.int32(steps) * (np.arange(self.width) < len(some))
            (_, row), _ = self.compiled("advance", device)(padded, tables, settings, budgets)
            yield {
                name: np.asarray(x)[: len(some), : len(agents)].swapaxes(0, 1)
                for name, x in row.items()
            }


def _parted(agent: Agent) -> tuple[PyTree, PyTree]:
    """Its learner, which differs between lanes, and the rest, which differs between seeds."""
    assert isinstance(agent, Predictor)
    return agent.learner, agent.replace(learner=None)
