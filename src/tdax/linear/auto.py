"""A correction that sets its own step."""

from typing import Any

import jax.numpy as jnp

from tdax.lanes import Flag
from tdax.linear.correction import Correction, Credit
from tdax.linear.features import Features, add, divide, total
from tdax.linear.learner import Learner, State, Transition
from tdax.settings import number


class Auto(Correction):
    gain: float = number(1.0)

    def init(self, x: Features) -> State:
        return super().init(x) | {"D": jnp.full(x.size, 1e-30)}

    def update_if(self, active: Flag, s: State, t: Transition) -> State:
        D = add(s["D"], active * total(abs(t.x)), abs(t.x))
        return super().update_if(active, {n: v for n, v in s.items() if n != "D"}, t) | {"D": D}

    def credit(self, s: State) -> Credit:
        return lambda w, error, x: add(w, self.gain * error, divide(x, s["D"]))


def auto(learner: Learner, **settings: Any) -> Learner:
    return Auto.around(learner, **settings)
