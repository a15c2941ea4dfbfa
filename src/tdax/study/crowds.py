"""Trains jobs that share a stream of steps, a crowd of settings at a time."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import NamedTuple, cast

import numpy as np

from tdax.agents.prediction import VECTOR
from tdax.run.crowd import CrowdProgram
from tdax.run.program import Device
from tdax.study.jobs import Finished, Job

_MOST_SEEDS = 50  # So that one crowd with many seeds still fills every core.


class Group(NamedTuple):
    """Jobs of one program and discount, which all lack the same seeds."""

    jobs: tuple[Job, ...]
    seeds: np.ndarray

    def train(self, steps: int, device: Device, go_on: Callable[[int], bool]) -> list[Finished]:
        """`go_on` hears how many more runs are done. If it says no, these are the runs so far."""
        program, pieces = cast(CrowdProgram, self.jobs[0].program), []
        for piece in program.run([job.agent for job in self.jobs], self.seeds, steps, device):
            pieces.append(piece)
            if not go_on(piece["diverged"].size):
                break
        whole = {name: np.concatenate([each[name] for each in pieces], 1) for name in pieces[0]}
        seeds = self.seeds[: whole["diverged"].shape[1]]
        return [
            Finished(job.fingerprint, seeds, {name: x[at] for name, x in whole.items()})
            for at, job in enumerate(self.jobs)
        ]


def groups(seeds: Mapping[Job, np.ndarray]) -> list[Group]:
    alike = defaultdict(list)
    for job, wanted in seeds.items():
        if len(wanted) and isinstance(job.program, CrowdProgram):
            alike[job.program, job.agent.settings()["gamma"], wanted.tobytes()].append(job)
    return [
        Group(some, seeds[some[0]][first : first + _MOST_SEEDS])
        for jobs in alike.values()
        for some in itertools.batched(jobs, VECTOR, strict=False)
        for first in range(0, len(seeds[some[0]]), _MOST_SEEDS)
    ]
