"""What to train, and what training gives back."""

import dataclasses
import hashlib
from typing import NamedTuple

import numpy as np

from tdax.run.fingerprint import Digest
from tdax.run.program import Numbers, Program
from tdax.run.protocol import Protocol


@dataclasses.dataclass(frozen=True, eq=False)
class Job:
    """One agent with one value of each setting.

    If `reusable`, its `fingerprint` fixes its runs, and its `lineage` all but their length.
    """

    program: Program
    numbers: Numbers
    lineage: str
    fingerprint: str
    reusable: bool

    @classmethod
    def of(cls, program: Program, digest: Digest, numbers: Numbers, protocol: Protocol) -> Job:
        described = repr((digest.text, protocol.every, protocol.recording)).encode()
        lineage = _hash(b"".join([described, *(n.tobytes() for n in numbers)]))
        fingerprint = _hash(f"{lineage} {protocol.episodes} {protocol.steps}".encode())
        return cls(program, numbers, lineage, fingerprint, digest.complete)


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


class Finished(NamedTuple):
    """Whole runs of one job. Each variable's first axis follows `seeds`."""

    fingerprint: str
    seeds: np.ndarray
    variables: dict[str, np.ndarray]
