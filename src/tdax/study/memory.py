"""Refuses a study that would not fit in the machine's memory."""

from collections.abc import Collection, Iterable

import jax
import psutil

from tdax.core.errors import InputError
from tdax.core.names import dims_of
from tdax.core.problem import Problem
from tdax.run.program import Program
from tdax.run.protocol import NO_LIMIT, Protocol
from tdax.study.workers import worker_devices


def check(
    problems: Iterable[Problem], protocol: Protocol, runs: int, programs: Collection[Program] = ()
) -> None:
    """Without `programs`, which take a while to make, it counts only what any run records."""
    devices, working = worker_devices(protocol.recording.timed), 0
    sizes = {"steps": 1, "episode_return": 1}
    for program in programs:
        sizes |= program.sizes(devices[0])
        if protocol.recording.keep_weights:
            weights = program.lowering("weights", devices[0]).lowered.out_info.shape[1]
            sizes["weights"] = max(sizes.get("weights", 0), weights)
        if devices[0].platform == "cpu":
            working = max(working, len(devices) * program.width * program.run_bytes)
    rows = max((_rows(each, protocol) for each in problems), key=lambda rows: rows["episode"])
    numbers = sum(size * rows[dims_of(name, 1)[0]] for name, size in sizes.items())
    results = runs * numbers * jax.dtypes.canonicalize_dtype(float).itemsize
    # Results are held as blocks, as a dataset, as an encoded file and during analysis.
    needed, total = 4 * results + 3 * working, psutil.virtual_memory().total
    if needed > total:
        raise InputError(
            f"this needs about {needed / 1e9:,.0f} GB of memory and the machine has "
            f"{total / 1e9:.0f} GB; use fewer seeds, records or settings, or a smaller pool"
        )


def _rows(problem: Problem, protocol: Protocol) -> dict[str, int]:
    """About how long each dimension of a run will be."""
    length = max(1, min(problem.max_steps // 5, 20))  # Of an episode, where that is not known.
    if problem.continuing and not problem.env.stop.any():
        length = problem.max_steps
    episodes = protocol.episodes
    if protocol.steps != NO_LIMIT:
        episodes = min(episodes, protocol.steps // length)
    steps = protocol.steps if protocol.episodes == NO_LIMIT else episodes * length
    episodes = 1 if protocol.recording.whole_runs else episodes
    return {"episode": episodes, "step": steps // protocol.every + 1, "weight": 1}
