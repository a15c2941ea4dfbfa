"""`auto`: a learner with nothing to tune. `auto_prediction` and `auto_control` have its two rules.

Both work on features that are each divided by their largest size, so no unit of a feature matters.
"""

from collections.abc import Mapping
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from tdax.core.settings import Default, internal, number
from tdax.updates.learner import Learner, Wrapper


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
        return wrapped._choosing(frozenset(unset)).set(**settings)

    def _with(self, values: Mapping[str, Any], defaults: bool = False) -> Self:
        if defaults:  # A problem's own step sizes are not the user's.
            values = {name: x for name, x in values.items() if name not in self.chosen}
        return super()._with(values, defaults)._choosing(self.chosen - values.keys())

    def _choosing(self, names: frozenset[str]) -> Self:
        """Other step sizes are left to auto only if `alpha` is."""
        return self.replace(chosen=names if "alpha" in names else names & {"lam"})

    @property
    def name(self) -> str:
        return "auto"

    def for_features(self, table: np.ndarray) -> Self:
        sizes = abs(table).max(0)
        seen = table / np.where(sizes > 0, sizes, 1) if self.rescales else table
        return super().for_features(seen).replace(sizes=sizes)

    @property
    def rescales(self) -> bool:
        """Whether the learner gets features of size 1. A user's step is for them as they come."""
        has_a_step = "alpha" in self.core.step_sizes and hasattr(self.core, "alpha")
        return "alpha" in self.chosen or not has_a_step

    def first_sizes(self, d: int) -> jax.Array:
        return jnp.zeros(d) if self.sizes is None else jnp.asarray(self.sizes, float)

    def learner_with(self, step: jax.Array, lam: jax.Array | float) -> Learner:
        """The learner, with those of these that are left to auto."""
        return self.learner.set(**{name: lam if name == "lam" else step for name in self.chosen})


def inverse(x: jax.Array) -> jax.Array:
    """`1 / x`, and 0 for 0."""
    return jnp.where(x > 0, 1 / jnp.where(x > 0, x, 1), 0)
