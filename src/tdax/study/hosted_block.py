"""A block whose runs each have a Gymnasium environment."""

import warnings
from collections.abc import Mapping

import numpy as np

from tdax.core.errors import describe
from tdax.core.flow import PyTree
from tdax.core.names import GREEDY_RETURN
from tdax.run.executor import Stop
from tdax.run.hosted_program import HostedProgram
from tdax.run.players import Examinee, Idle, Trainee
from tdax.run.program import Device, Numbers
from tdax.run.protocol import Protocol
from tdax.run.rows import Columns
from tdax.study import signatures
from tdax.study.block import Block
from tdax.study.checkpoints import PICKLE, PICKLE_BYTES, Place


class HostedBlock(Block):
    """A run whose environment raises has `crashed`. It stops, and the others go on."""

    def __init__(
        self,
        program: HostedProgram,
        protocol: Protocol,
        device: Device,
        seeds: np.ndarray,
        numbers: Numbers,
        stored: list[Columns | None],
    ) -> None:
        self._seeds, self._idle = seeds.tolist(), Idle(program.blank_news)
        pickles = [_pickle_in(own) for own in stored or [None] * len(seeds)]
        self._trainees = [
            Trainee(program.problem, program.blank_news, None if pickled else seed, pickled)
            for seed, pickled in zip(self._seeds, pickles, strict=True)
        ]
        stored = [own if pickled else None for own, pickled in zip(stored, pickles, strict=False)]
        super().__init__(program, protocol, device, seeds, numbers, stored)

    def _by_lane(self, players: Mapping[int, Trainee]) -> list[Trainee | Idle]:
        return [players.get(lane, self._idle) for lane in range(self._width)]

    def _seats(self, players: Mapping[int, Trainee]) -> np.ndarray:
        return np.array([player.seat for player in self._by_lane(players)], np.int32)

    @property
    def _crashed(self) -> np.ndarray:
        return np.array([trainee.error is not None for trainee in self._trainees])

    def _over(self) -> np.ndarray:
        return super()._over() | self._crashed

    def _start(self, seeds: np.ndarray) -> PyTree:
        news = np.stack([player.news for player in self._by_lane(dict(enumerate(self._trainees)))])
        return self._call["start"](seeds, self._numbers, news)

    def _advance(self, stop: Stop) -> tuple[Columns, Columns]:
        (self._runs, episodes, records, self._outcome), _ = self._call["advance"](
            self._runs, self._numbers, stop, self._seats(dict(enumerate(self._trainees)))
        )
        return episodes, records

    def _evaluate(self, due: np.ndarray) -> Columns:
        examinees, returns = {}, np.full(self._count, np.nan, self._idle.news.dtype)
        for run in np.flatnonzero(due[: self._count] & ~self._crashed).tolist():
            seed = np.random.SeedSequence([self._seeds[run], self.steps[run], 1]).generate_state(1)
            examinees[run] = Examinee(self._trainees[run], int(seed[0]), self._recording.evaluate)
        self._call["evaluate"](
            self._runs, self._numbers, self._seats(examinees)
        ).block_until_ready()
        for run, examinee in examinees.items():
            returns[run] = examinee.mean_return
            examinee.close()
            if examinee.error:
                self._trainees[run].fail(examinee.error)
        return {GREEDY_RETURN: returns}

    def places(self) -> list[Place]:
        """A crashed run is placed before its start, so that its last sound checkpoint stays."""
        pairs = zip(super().places(), self._crashed, strict=True)
        return [Place(-1, 0, True) if crashed else place for place, crashed in pairs]

    def checkpoint_bytes(self) -> int:
        return super().checkpoint_bytes() + self._count * len(self._trainees[0].pickled())

    def checkpoint(self) -> Columns:
        signed = [signatures.signed(trainee.pickled()) for trainee in self._trainees]
        lengths = np.array(list(map(len, signed)))
        padded = b"".join(each.ljust(lengths.max()) for each in signed)
        pickles = np.frombuffer(padded, np.uint8).reshape(self._count, lengths.max())
        return super().checkpoint() | {PICKLE: pickles, PICKLE_BYTES: lengths}

    def results(self) -> Columns:
        for seed, steps, trainee in zip(self._seeds, self.steps, self._trainees, strict=True):
            if trainee.error:
                warnings.warn(
                    f"{self._problem.name} raised {describe(trainee.error)}, on seed {seed} after "
                    f"{steps:,} steps; that run counts as failed until it is run again",
                    stacklevel=1,
                )
        results = super().results()
        return results | {"crashed": self._crashed, "diverged": results["diverged"] | self._crashed}

    def close(self) -> None:
        for trainee in self._trainees:
            trainee.close()


def _pickle_in(stored: Columns | None) -> bytes | None:
    signed = stored[PICKLE][: stored[PICKLE_BYTES]].tobytes() if stored else b""
    if (pickled := signatures.verified(signed)) is None and signed:
        warnings.warn(
            "a stored environment was not written from this account, and loading it could run any "
            "code, so its run starts anew",
            stacklevel=1,
        )
    return pickled
