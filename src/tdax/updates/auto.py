"""`auto`: a learner with nothing to tune. `auto_prediction` and `auto_control` have its two rules.

Both work on features that are each divided by their largest size, so no unit of a feature matters.
"""

from collections.abc import Mapping
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from tdax.core.settings import Default, internal, number
from tdax.updates.learner import Learner, Transition, Wrapper


class Auto(Wrapper):
    """Chooses the learner's step sizes and `lam`, unless the user has.

    Attributes:
        gain: Multiplies the step of its own correction.
    """

    gain: float = number(2.0)
    chosen: frozenset[str] = internal(frozenset())  # The settings that are left to it.
    sizes: Any = internal(traced=True)  # Of each feature, if they are known beforehand.

    @classmethod
    def around(cls, learner: Learner, **settings: Any) -> Self:
        wrapped = super().around(learner)
        own = {n: wrapped.settings().get(n, 0) for n in (*wrapped.core.step_sizes, "lam")}
        unset = (name for name, x in own.items() if x is None or isinstance(x, Default))
        return wrapped.replace(chosen=frozenset(unset)).set(**settings)

    def _with(self, values: Mapping[str, Any], defaults: bool = False) -> Self:
        if defaults:  # A problem's own step sizes are not the user's.
            values = {name: x for name, x in values.items() if name not in self.chosen}
        return super()._with(values, defaults).replace(chosen=self.chosen - values.keys())

    @property
    def name(self) -> str:
        return "auto"

    def for_features(self, table: np.ndarray) -> Self:
        return super().for_features(table).replace(sizes=abs(table).max(0))

    @property
    def sets_the_step(self) -> bool:
        return "alpha" in self.chosen

    def first_sizes(self, d: int) -> jax.Array:
        return jnp.zeros(d) if self.sizes is None else jnp.asarray(self.sizes, float)

    def learner_with(self, step: jax.Array, lam: jax.Array | float) -> Learner:
        """The learner, with those of these that are left to auto."""
        values = {name: step for name in self.chosen if self.sets_the_step} | {"lam": lam}
        return self.learner.set(**{name: values[name] for name in self.chosen & values.keys()})


def inverse(x: jax.Array) -> jax.Array:
    """`1 / x`, and 0 for 0."""
    return jnp.where(x > 0, 1 / jnp.where(x > 0, x, 1), 0)


def in_units(t: Transition, unit: jax.Array) -> Transition:
    return t._replace(x=t.x * unit, next_x=t.next_x * unit)
