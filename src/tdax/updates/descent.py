"""Gradient descent on a network."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import optax

from tdax.updates.q_learning import Params


class Trained(NamedTuple):
    """A network's parameters with its optimiser's state."""

    params: Params
    optimizer: optax.OptState

    @classmethod
    def start(cls, params: Params, optimizer: optax.GradientTransformation) -> Trained:
        return cls(params, optimizer.init(params))

    def descend(
        self, loss: Callable[[Params], jax.Array], optimizer: optax.GradientTransformation
    ) -> Trained:
        return self.step(jax.grad(loss)(self.params), optimizer)

    def step(self, gradient: Params, optimizer: optax.GradientTransformation) -> Trained:
        change, state = optimizer.update(gradient, self.optimizer, self.params)
        return Trained(optax.apply_updates(self.params, change), state)
