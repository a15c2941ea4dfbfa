"""What generated replay needs of a model of transitions."""

import jax

from tdax.agents.pool import Pool
from tdax.core.agent import Metrics
from tdax.core.settings import Settings
from tdax.updates.q_learning import Batch


class Generator[State](Settings):
    """A model of transitions. Subclasses write `start`, `fit` and `generate`."""

    def start(self, key: jax.Array, obs_shape: tuple[int, ...], actions: int) -> State:
        """The untrained state, for encoded observations of `obs_shape`."""
        raise NotImplementedError

    def fit(self, state: State, data: Pool[Batch], key: jax.Array) -> State:
        """The state after learning from real transitions."""
        raise NotImplementedError

    def generate(self, state: State, key: jax.Array, n: int) -> Batch:
        """`n` generated transitions."""
        raise NotImplementedError

    def diagnose(self, state: State, real: Batch, key: jax.Array) -> Metrics:
        """Any measurements of its own, such as its losses on `real`."""
        return {}
