"""What to train, and what training gives back."""

import dataclasses
import hashlib
from typing import NamedTuple

import numpy as np

from tdax.core.agent import Agent
from tdax.core.code import code_hash
from tdax.run.fingerprint import Digest
from tdax.run.program import Numbers, Program, numbers_of
from tdax.run.protocol import Protocol


@dataclasses.dataclass(frozen=True, eq=False)
class Job:
    """One agent with one value of each setting.

    If `reusable`, its `fingerprint` fixes its runs, and its `lineage` all but their length.
    """

    program: Program
    agent: Agent
    numbers: Numbers
    lineage: str
    fingerprint: str
    reusable: bool

    @classmethod
    def of(cls, program: Program, digest: Digest, agent: Agent, protocol: Protocol) -> Job:
        numbers, draws = numbers_of(agent), code_hash(agent.draws_with) if agent.draws_with else ""
        described = repr((digest.text + (draws or ""), protocol.every, protocol.recording)).encode()
        lineage = _hash(b"".join([described, *(n.tobytes() for n in numbers)]))
        fingerprint = _hash(f"{lineage} {protocol.episodes} {protocol.steps}".encode())
        reusable = digest.complete and draws is not None
        return cls(program, agent, numbers, lineage, fingerprint, reusable)


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


class Finished(NamedTuple):
    """Whole runs of one job. Each variable's first axis follows `seeds`."""

    fingerprint: str
    seeds: np.ndarray
    variables: dict[str, np.ndarray]

    def only(self, wanted: np.ndarray) -> Finished:
        """The runs for which that flag is set."""
        if wanted.all():
            return self
        variables = {name: values[wanted] for name, values in self.variables.items()}
        return Finished(self.fingerprint, self.seeds[wanted], variables)
