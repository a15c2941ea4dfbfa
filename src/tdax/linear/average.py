"""Average reward: learning differential values on a continuing task."""

from typing import Any

import jax.numpy as jnp

from tdax.lanes import Flag, keep
from tdax.linear.features import Features
from tdax.linear.learner import Learner, State, Transition, Wrapper
from tdax.settings import number


class Average(Wrapper):
    rate_step: float = number(0.001)
    slot = "reward_rate"

    def init(self, x: Features) -> State:
        return self.learner.init(x) | {self.slot: jnp.zeros(())}

    def update_if(self, active: Flag, s: State, t: Transition) -> State:
        inner, rate = self.split(s)
        t = t._replace(reward=t.reward - rate)
        moved = rate + self.rate_step * t.rho * self.core.td_error(s["w"], t)
        return self.learner.update_if(active, inner, t) | {self.slot: keep(active, moved, rate)}


def average(learner: Learner, **settings: Any) -> Learner:
    """`learner` on rewards less the reward rate, which moves by `rate_step * rho * delta`.

    This is differential TD (Wan, Naik and Sutton, 2021). `gamma` is 1.
    """
    return Average.around(learner, **settings).with_defaults({"gamma": 1.0})
