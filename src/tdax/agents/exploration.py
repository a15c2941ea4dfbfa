"""How an action is chosen from its values."""

from typing import Self

import jax
import jax.numpy as jnp
import numpy as np

from tdax.core.agent import ForProblem
from tdax.core.settings import Default, number


def own_uniform(key: jax.Array) -> jax.Array:
    """A uniform number from the first word of a key that was split or folded in.

    `jax.random.uniform` would hash the key again, which adds a fifth to a linear step.
    """
    return (jax.random.key_data(key)[0] >> 8).astype(float) * 2.0**-24


def candidates(values: jax.Array, explores: jax.Array | bool) -> jax.Array:
    """Which actions may be taken: the best, or when exploring any that no mask forbids."""
    return (explores & (values != -jnp.inf)) | (values == values.max())


def any_of(allowed: jax.Array, key: jax.Array) -> jax.Array:
    """One of the `allowed` actions, each as likely, by the second word of such a key."""
    ranks = jnp.sum(allowed & np.tri(len(allowed), dtype=bool), 1, jnp.uint32)
    passed = jnp.sum(
        ranks <= jax.lax.mulhi(jax.random.key_data(key)[1], ranks[-1]), dtype=jnp.int32
    )
    return jnp.minimum(passed, len(allowed) - 1)  # NaN values allow none.


class EpsilonGreedy(ForProblem):
    """Explores with the chance `epsilon`, and breaks ties at random."""

    epsilon: float = 0.1

    def choose(self, values: jax.Array, key: jax.Array) -> jax.Array:
        """An action, from the `[actions]` values, in which a forbidden one has minus infinity."""
        noise = jax.random.uniform(key, (1 + len(values),))
        return jnp.argmax(jnp.where(candidates(values, noise[0] < self.epsilon), noise[1:], -1))


class FallingEpsilonGreedy(EpsilonGreedy):
    """The chance falls in a line from 1 to `epsilon`, over `explore_steps`."""

    epsilon: float = Default(0.1)
    explore_steps: float = number(Default(0))

    def at(self, step: jax.Array | int) -> Self:
        now = super().at(step)
        left = jnp.maximum(now.explore_steps - step, 0) / jnp.maximum(now.explore_steps, 1)
        return now.replace(epsilon=now.epsilon + (1 - now.epsilon) * left)


class EarlyEpsilonGreedy(EpsilonGreedy):
    """Adds `early_epsilon` to `epsilon` at first. It fades by e in each `early_steps`."""

    epsilon: float = 0.01
    early_epsilon: float = number(Default(0.3))
    early_steps: float = number(Default(300), low=1)

    def at(self, step: jax.Array | int) -> Self:
        now = super().at(step)
        return now.replace(
            epsilon=now.epsilon + now.early_epsilon * jnp.exp(-step / now.early_steps)
        )
