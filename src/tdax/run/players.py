"""The host's side of a run: it steps a Gymnasium environment, and keeps any error from it."""

import contextlib
from collections.abc import Callable

import numpy as np

from tdax.envs.hosted import Copy, HostedProblem
from tdax.run import hosted
from tdax.run.hosted import HEAD, NO_ACTION, STOPPED


class Trainee:
    """A run's environment, from its `seed`, or from where it was `pickled`."""

    def __init__(
        self,
        problem: HostedProblem,
        blank_news: np.ndarray,
        seed: int | None,
        pickled: bytes | None = None,
    ) -> None:
        self.news, self.seat = blank_news.copy(), hosted.seat(self)
        self._next, self._first = np.split(self.news[HEAD:], 2)
        self._problem = problem
        self._copy: Copy | None = None
        self.error: Exception | None = None
        self._attempt(self._begin, seed, pickled)

    def _begin(self, seed: int | None, pickled: bytes | None) -> None:
        self._copy = Copy(self._problem, pickled)
        if seed is not None:
            self._copy.reset(self._first, seed)

    def _attempt[*Args](self, work: Callable[[*Args], object], *args: *Args) -> None:
        try:
            work(*args)
        except Exception as error:
            self.fail(error)

    def fail(self, error: Exception) -> None:
        self.error, self.news[STOPPED] = error, 1

    def play(self, action: int) -> np.ndarray:
        if action != NO_ACTION and not self.news[STOPPED]:
            self._attempt(self._step, action)
        return self.news

    def _step(self, action: int) -> bool:
        """Whether the episode has ended."""
        assert self._copy
        self.news[:STOPPED] = _, terminated, truncated = self._copy.step(self._next, action)
        if terminated or truncated:
            self._copy.reset(self._first)
        return terminated or truncated

    def pickled(self) -> bytes:
        """Empty if the run cannot go on from a pickle."""
        if self._copy and self._problem.trial.resumable and not self.error:
            with contextlib.suppress(Exception):  # It may have opened a file since its trial.
                return self._copy.pickled()
        return b""

    def close(self) -> None:
        if self._copy:
            self._attempt(self._copy.env.close)


class Examinee(Trainee):
    """A copy of a run's environment, in which so many episodes are played one after another.

    As a copy, it keeps what the run's wrappers have learned, such as running means.
    """

    def __init__(self, trainee: Trainee, seed: int, episodes: int) -> None:
        super().__init__(trainee._problem, 0 * trainee.news, seed, trainee.pickled())
        self._next[:], self._left, self._episodes, self._total = (
            self._first,
            episodes,
            episodes,
            0.0,
        )

    def _step(self, action: int) -> bool:
        ended = super()._step(action)
        self._total += float(self.news[hosted.REWARD])
        if ended:
            self._next[:], self._left = self._first, self._left - 1
            self.news[STOPPED] = self._left == 0
        return ended

    @property
    def mean_return(self) -> float:
        return np.nan if self._left else self._total / self._episodes


class Idle:
    """The player of a lane that has no run, or nothing to do."""

    def __init__(self, blank_news: np.ndarray) -> None:
        self.news, self.seat = blank_news.copy(), hosted.seat(self)
        self.news[STOPPED] = 1

    def play(self, action: int) -> np.ndarray:
        return self.news
