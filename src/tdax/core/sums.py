"""A running sum that does not drift."""

from typing import NamedTuple

import jax
import jax.numpy as jnp


class Sum(NamedTuple):
    """Kahan's sum. In float32, a plain sum of ten million tenths is 9% too large."""

    value: jax.Array
    excess: jax.Array  # What rounding has added to `value`.

    @classmethod
    def zero(cls) -> Sum:
        return cls(jnp.zeros(()), jnp.zeros(()))

    def plus(self, term: jax.Array, exact: bool = False) -> Sum:
        """`exact` says that nothing can be rounded, which spares a small step a tenth."""
        if exact:
            return Sum(self.value + term, self.excess)
        term = term - self.excess
        value = self.value + term
        return Sum(value, (value - self.value) - term)
