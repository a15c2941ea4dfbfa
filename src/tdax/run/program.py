"""The compiled functions that take a block of runs of one kind of agent from start to end."""

import functools
import threading
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jax.sharding import Sharding, make_single_device_sharding

from tdax.agents.prediction import Predictor
from tdax.core.agent import Agent, Metrics
from tdax.core.errors import InputError
from tdax.core.flow import PyTree, when
from tdax.core.names import BY_STEP, GREEDY_RETURN
from tdax.run import checks, fingerprint, kernel, metrics
from tdax.run.evaluation import greedy_return
from tdax.run.executor import Stop
from tdax.run.keys import seed_key
from tdax.run.layout import Layout
from tdax.run.loop import Loop, Run
from tdax.run.protocol import Recording
from tdax.run.rounds import loop_for

ROOM = 128  # Rows in one call at most, so that no program depends on a study's length.
_BLOCK_BYTES = 2**20
# Kernels chosen by timing them could round differently after each compilation.
_REPEATABLE: dict[str, Any] = {"xla_gpu_autotune_level": 0}
type Device = Any  # JAX's is not a class that a type checker can see.
type Numbers = list[np.ndarray]


def numbers_of(agent: PyTree) -> Numbers:
    """The traced settings, which may differ between the runs of one program."""
    leaves = [leaf for leaf in jax.tree.leaves(agent) if not callable(leaf)]
    return [np.asarray(leaf, jax.dtypes.canonicalize_dtype(float)) for leaf in leaves]


def with_numbers[T](tree: T, numbers: Numbers) -> T:
    """`tree`, with `numbers` in place of its `numbers_of`."""
    given = iter(numbers)
    return jax.tree.map(lambda leaf: leaf if callable(leaf) else next(given), tree)


def structure_of(agent: Agent) -> object:
    """Equal for agents that can share a program."""
    leaves, tree = jax.tree.flatten(agent)
    return tree, [leaf if callable(leaf) else np.shape(leaf) for leaf in leaves]


def bytes_of(tree: PyTree) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


class Program:
    """The functions that `recording` needs, each over a block of `width` runs.

    All but `advance` are compiled apart from it, so they cannot change how training rounds.
    """

    _block_runs = 1024

    def __init__(self, agent: Agent, layout: Layout, recording: Recording) -> None:
        self._agent, self.layout, self._recording = agent, layout, recording
        self.problem, self.functions = agent.problem, recording.functions
        self.executor = layout.executor(agent, recording)
        self._numbers, self._start_once = numbers_of(agent), jax.jit(self._start)
        self._run = self._blank_run()
        self.state_bytes = bytes_of(self._run.state)
        self.run_bytes = bytes_of((self._run, self._numbers))
        fitting = min(_BLOCK_BYTES // self.run_bytes, self._block_runs) // layout.lanes
        self.width = layout.lanes * (1 if layout.batched or recording.timed else max(1, fitting))
        self._lowered: dict[tuple[str, Device], kernel.Lowering] = {}
        self._compiled: dict[tuple[str, Device], jax.stages.Compiled] = {}
        self._lock = threading.Lock()

    def _blank_run(self) -> Run:
        return jax.eval_shape(self._start_once, np.int32(0), self._numbers)

    def _loop(self, numbers: Numbers) -> Loop:
        return loop_for(with_numbers(self._agent, numbers), self._recording)

    def _start(self, seed: jax.Array, numbers: Numbers) -> Run:
        return self._loop(numbers).start(seed_key(seed))

    def _advance(
        self, run: Run, numbers: Numbers, stop: Stop
    ) -> tuple[Run, Metrics, Metrics, Metrics]:
        loop = self._loop(numbers)
        run, episodes, records = self.executor.advance(loop, run, stop, ROOM)
        return run, episodes, records, loop.outcome(run)

    def _evaluate(self, run: Run, numbers: Numbers, due: jax.Array) -> tuple[Run, Metrics]:
        agent, key = self._loop(numbers).agent.at(run.steps), run.keys.evaluate
        keys = jax.random.split(jax.random.fold_in(key, run.steps), self._recording.evaluate)
        play = functools.partial(greedy_return, agent, run.state)
        each = jax.vmap(play) if self.layout.batched else functools.partial(jax.lax.map, play)
        mean = when(due, lambda _: each(keys).mean(), jnp.full((), jnp.nan, float))
        return run, {GREEDY_RETURN: mean}

    def _diagnose(self, run: Run, numbers: Numbers) -> Metrics:
        key = jax.random.fold_in(run.keys.diagnose, run.episodes)
        agent = self._loop(numbers).agent.at(run.steps)
        return checks.named(agent, "diagnose", agent.diagnose(run.state, key))

    def _metrics(self, run: Run, numbers: Numbers) -> Metrics:
        agent = self._loop(numbers).agent.at(run.steps)
        return metrics.measure(self._recording.metrics, agent, run.state)

    def _weights(self, run: Run, numbers: Numbers) -> jax.Array:
        return ravel_pytree(self._loop(numbers).agent.weights(run.state))[0].astype(float)

    def lowering(self, name: str, device: Device) -> kernel.Lowering:
        if (name, device) not in self._lowered:
            # Accelerators would otherwise round the inputs of products to a few bits. A CPU never
            # does, but from jax 0.12 on, asking it not to makes products 30 times slower.
            with jax.default_matmul_precision(None if device.platform == "cpu" else "highest"):
                self._lowered[name, device] = self._lower(name, make_single_device_sharding(device))
        return self._lowered[name, device]

    def _for_each_run(self, place: Sharding, *values: PyTree) -> PyTree:
        """The shapes of a block's worth of `values`."""
        return jax.tree.map(
            lambda a: jax.ShapeDtypeStruct((self.width, *a.shape), a.dtype, sharding=place), values
        )

    def _lower(self, name: str, place: Sharding) -> kernel.Lowering:
        runs, numbers, integers, flags = self._for_each_run(
            place, self._run, self._numbers, np.int32(0), np.False_
        )
        if name == "advance":
            return self._lower_loop(self._advance, runs, numbers, Stop(*[integers] * 3))
        if name == "evaluate":
            return self._lower_loop(self._evaluate, runs, numbers, flags)
        if name == "start":
            return self._lower_mapped(self._start_once, place, integers, numbers)
        functions = {"metrics": self._metrics, "diagnose": self._diagnose, "weights": self._weights}
        return self._lower_mapped(functions[name], place, runs, numbers)

    def _lower_mapped(
        self, one: Callable[..., PyTree], place: Sharding, *args: PyTree
    ) -> kernel.Lowering:
        traced = jax.jit(jax.vmap(one), out_shardings=place).trace(*args)
        return kernel.Lowering(traced.jaxpr, traced.lower())

    def _lower_loop(self, one: Callable[..., PyTree], *args: PyTree) -> kernel.Lowering:
        """`one` for each run of a block, which is donated. The result is the first of a pair."""
        lanes, batched, plain, _ = self.layout
        if batched:
            whole = jax.jit(lambda *args: (jax.vmap(one)(*args), None), donate_argnums=0)
            traced = whole.trace(*args)
            return kernel.Lowering(traced.jaxpr, traced.lower(), "plain XLA: lanes under vmap")

        def in_turn(*args: PyTree) -> PyTree:
            return jax.lax.map(lambda own: one(*own), args, batch_size=lanes if lanes > 1 else None)

        return kernel.lower(in_turn, *args, dense=isinstance(self._agent, Predictor), plain=plain)

    def sizes(self, device: Device) -> dict[str, int]:
        """The variables that have rows, and how many numbers each holds in one."""
        (_, by_episode, by_step, once), _ = self.lowering("advance", device).lowered.out_info
        episodes = [*by_episode, *(name for name, value in once.items() if value.ndim == 2)]
        records = list(by_step)
        for name, _ in self._recording.metrics:
            if name in episodes or name + BY_STEP in records:
                raise InputError(f"results already have a variable {name!r}; rename your metric")
            records.append(name + BY_STEP)
        extra = {"seconds": self._recording.timed, GREEDY_RETURN: self._recording.evaluate}
        sizes = dict.fromkeys([*episodes, *records, *(name for name in extra if extra[name])], 1)
        if self._recording.diagnostics:
            report = self.lowering("diagnose", device).lowered.out_info
            sizes |= {name: value.size // self.width for name, value in report.items()}
        return sizes

    def compiled(self, name: str, device: Device) -> jax.stages.Compiled:
        with self._lock:
            if (name, device) not in self._compiled:
                options = _REPEATABLE if self.layout.batched else None
                self._compiled[name, device] = self.lowering(name, device).lowered.compile(options)
            return self._compiled[name, device]

    def digest(self, device: Device, own_calls: int = 0) -> fingerprint.Digest:
        """Changes whenever the code that its functions run does, a user's code included."""
        # A batched block is as wide as the study, and more seeds must not retrain the old ones.
        narrow = self
        if self.layout.batched and self.width > 1:
            narrow = type(self)(self._agent, self.layout._replace(lanes=1), self._recording)
        lowerings = [narrow.lowering(name, device) for name in self.functions]
        return fingerprint.digest(lowerings, device.device_kind, own_calls)
