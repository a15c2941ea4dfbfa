"""Average reward: learning differential values on a continuing task."""

from typing import Any

import jax.numpy as jnp

from tdax.core.settings import number
from tdax.updates.learner import Learner, State, Transition, Wrapper, checked_update
from tdax.updates.vectors import Features


class Average(Wrapper):
    rate_step: float = number(0.001)
    slot = "reward_rate"

    def init(self, x: Features) -> State:
        return self.learner.init(x) | {self.slot: (jnp.zeros(()), jnp.int32(0))}

    def update(self, s: State, t: Transition) -> State:
        inner, (rate, steps) = self.split(s)
        t = t._replace(reward=t.reward - rate)
        # A plain mean at first: a correction would sum a wrong rate over the whole episode.
        step = jnp.maximum(self.rate_step, 1 / (steps + 1))
        moved = rate + step * t.rho * self.core.td_error(s["w"], t), steps + 1
        return checked_update(self.learner, inner, t) | {self.slot: moved}


def average(learner: Learner, **settings: Any) -> Learner:
    """`learner` on rewards less the reward rate, which moves by `rho * delta` times a step.

    That step is `1 / n` at first, and never below `rate_step`.
    This is differential TD (Wan, Naik and Sutton, 2021). `gamma` is 1.
    """
    return Average.around(learner, **settings).with_defaults({"gamma": 1.0})
