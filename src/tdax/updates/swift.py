"""SwiftTD (Javed, Sharifnassab and Sutton, 2024)."""

import jax.numpy as jnp

from tdax.core.settings import Default, number
from tdax.updates.learner import State, Transition
from tdax.updates.rules import Traced
from tdax.updates.vectors import Features, dense


class SwiftTD(Traced):
    """True online TD(λ) with a step for each weight, which is learned, bounded and decayed.

    Off-policy, its traces and their increments are multiplied by `rho`. That is not the paper's.

    Attributes:
        alpha: Every weight's first step.
        meta_step: How fast the steps' logarithms move.
        bound: The most of an error that one update may correct. The paper's η.
        shrink: The factor on active features' steps when `bound` is passed. The paper's decay.
        least_step: No step falls below it.
    """

    alpha: float = Default(0.01)
    lam: float = Default(0.95)
    meta_step: float = number(1e-3)
    bound: float = number(0.1)
    shrink: float = number(0.999)
    least_step: float = number(1e-10)
    traces = ("e", "p", "y", "moved")
    step_sizes = ()
    follows_a_direction = False

    def init(self, x: Features) -> State:
        zeros = jnp.zeros(x.size)
        return super().init(x) | {
            "moved": jnp.zeros(()),
            "h": zeros,
            "g": zeros,
            "steps": zeros + self.alpha,
        }

    def update(self, s: State, t: Transition) -> State:
        x, w, steps, h, moved = dense(t.x), s["w"], s["steps"], s["h"], s["moved"]
        e, p, y = (t.rho * self.gamma * self.lam * s[name] for name in "epy")
        rate, overlap = steps @ x**2, e @ x
        increment = t.rho * jnp.minimum(1, self.bound / rate) * steps * x
        e, p = e + increment * (1 - overlap), p + t.rho * s["g"] * x
        y += increment * (1 - overlap - y * x)
        k = h - s["g"] * x * (e - increment) - h * increment * x
        h, k, y = (jnp.where(rate > self.bound, 0, each) for each in (h, k, y))
        steps *= jnp.where(rate > self.bound, self.shrink ** (x**2), 1)

        delta = self.td_error(w, t)
        change = (delta + moved) * e - increment * moved
        steps *= jnp.exp(jnp.minimum(self.meta_step * delta * p / steps, 80))
        return {
            "w": w + change,
            "e": e,
            "p": p,
            "y": y,
            "moved": change @ dense(t.next_x),
            "h": k + (delta + moved) * y - increment * moved,
            "g": h,
            "steps": jnp.clip(steps, self.least_step, self.bound),
        }
