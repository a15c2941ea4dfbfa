"""What a Q-learner's values are trained towards."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp

from tdax.core.agent import ForProblem
from tdax.core.lanes import seldom
from tdax.core.problem import Problem
from tdax.core.settings import Default, number, static
from tdax.updates.q_learning import Apply, Batch, Params, q_loss


class TargetState(NamedTuple):
    params: Params | None  # None if the target network is the network itself.
    updates: jax.Array


class QTarget(ForProblem):
    """The target and loss of Q-learning. Override `loss` for another.

    Attributes:
        target_period: Updates between copies to the target network: by default 1, as in
            GRL's paper, or 100 with `double`, which at 1 would change nothing.
        double: Whether to use double Q-learning.
        advantage: The weight of advantage learning.
        huber: The size of error past which the loss grows in a line. 0 squares them all.
    """

    target_period: int | None = static(None)
    double: bool = static(False)
    advantage: float = 0.0
    huber: float = number(Default(0))

    def bind(self, problem: Problem) -> Self:
        period = self.target_period or (100 if self.double else 1)
        return super().bind(problem).replace(target_period=period)

    def init(self, params: Params) -> TargetState:
        return TargetState(None if self.target_period == 1 else params, jnp.int32(0))

    def loss(
        self, params: Params, target_params: Params, apply: Apply, batch: Batch, discount: jax.Array
    ) -> jax.Array:
        """The loss on `batch`. `apply(params, obs)` gives `[n, actions]` values."""
        own = self.double, self.advantage, self.huber
        return q_loss(params, target_params, apply, batch, discount, *own)

    def follow(self, state: TargetState, params: Params) -> TargetState:
        """The state after an update that gave `params`."""
        updates = state.updates + 1
        if state.params is None or self.target_period is None:
            return TargetState(None, updates)
        due = updates % self.target_period == 0
        return TargetState(seldom(due, lambda _: params, state.params), updates)
