"""What an agent is: pure functions that act and learn, over a state of its own."""

from typing import ClassVar, NamedTuple, Self

import jax

from tdax.core.errors import InputError
from tdax.core.flow import PyTree
from tdax.core.problem import Obs, Problem
from tdax.core.settings import Settings, internal

type Metrics = dict[str, jax.Array]


class Step(NamedTuple):
    """One step in an environment. `next_obs` is the true next observation, never a reset's.

    `terminated` says that nothing follows, and `truncated` that the time limit cut the episode.
    """

    obs: Obs
    action: jax.Array
    reward: jax.Array
    next_obs: Obs
    terminated: jax.Array
    truncated: jax.Array


class ForProblem(Settings):
    """Settings that are told their problem before they are used."""

    problem: Problem = internal()

    def bind(self, problem: Problem) -> Self:
        """A copy that is ready for `problem`. It may refuse one that it cannot learn."""
        return self.replace(problem=problem)


class Agent[State](ForProblem):
    """Subclasses list their settings as fields, and write `init`, `act` and `update`.

    The state is any pytree of arrays, whose shapes and types never change. Each call gets a
    fresh random key. `self.problem` is the `Problem` being learned.

    An agent that sets `reads_masks` may learn a problem with action masks, whose observations it
    gets as `Masked`.
    """

    reads_masks: ClassVar[bool] = False
    # Whether one key for each observation is enough. A second would slow a linear agent by half.
    draws_once: ClassVar[bool] = False

    @property
    def environments(self) -> int:
        """Copies of the problem in a run. With several, it acts and learns for all at once."""
        return 1

    @property
    def draws_with(self) -> object:
        """The function, if any, that draws something of its own for each seed."""
        return None

    def for_seed(self, seed: int) -> Self:
        """A copy that holds what `draws_with` gives that seed."""
        return self

    def init(self, key: jax.Array) -> State:
        """The state before the first episode."""
        raise InputError(f"{type(self).__name__} needs init(self, key)")

    def act(self, state: State, obs: Obs, key: jax.Array) -> tuple[State, jax.Array]:
        """The state, and the action to take."""
        raise InputError(f"{type(self).__name__} needs act(self, state, obs, key)")

    def update(self, state: State, step: Step, key: jax.Array) -> tuple[State, Metrics]:
        """The state after learning from `step`, and any scalars whose means are to be recorded.

        One called `value` is not recorded, but watched for divergence.
        """
        raise InputError(f"{type(self).__name__} needs update(self, state, step, key)")

    def start_episode(self, state: State, obs: Obs, key: jax.Array) -> State:
        """Comes before an episode's first action. Clear any traces here."""
        return state

    def end_episode(self, state: State, key: jax.Array) -> State:
        """Comes after an episode's last step, and after each window of a continuing task."""
        return state

    def weights(self, state: State) -> PyTree:
        """What has been learned, for `values` and `keep_weights`. By default the whole state."""
        return state

    def values(self, weights: PyTree, obs: Obs) -> jax.Array:
        """The value of each action, shape `[actions]`, for greedy evaluation."""
        raise InputError(
            f"{type(self).__name__} needs values(self, weights, obs) to have a greedy policy"
        )

    def measure(self, state: State) -> Metrics:
        """Scalars to record of the state, such as errors. A step budget takes them every step."""
        return {}

    def diagnose(self, state: State, key: jax.Array) -> Metrics:
        """Costlier scalars or vectors, which `diagnostics=True` records after each episode."""
        return {}
