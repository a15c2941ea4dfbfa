"""A correction that sets its own step.

With `d_i = sum_t |x_ti| sum_j |x_tj|` over an episode, `d` bounds the curvature of the
episode's squared error, so `C / d` is a full step that cannot overshoot, at any scale of
features or rewards. Each weight takes the share `d_i / D_i` of it, where `D` sums `d`.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from tdax.lanes import Flag
from tdax.linear.control import Control
from tdax.linear.correction import Correction
from tdax.linear.features import Features, add, dot, magnitudes, total
from tdax.linear.learner import Learner, State, Transition
from tdax.settings import number

# In control, a return below the estimate may be the fault of exploring or of an old policy.
_DOWNWARD_GAIN = 0.25
_CONTROL_FADE = 0.99


class _Kept(NamedTuple):
    d: jax.Array
    D: jax.Array
    first_w: Any  # In prediction: the weights when the episode began,
    last_C: Any  # and each feature's last correction.


class Auto(Correction):
    gain: float = number(2.0)

    @property
    def _controls(self) -> bool:
        return isinstance(self.core, Control)

    def _keeping(self, s: State, kept: _Kept) -> State:
        return s | {self.slot: s[self.slot]._replace(kept=kept)}

    def init(self, x: Features) -> State:
        zeros = jnp.zeros(x.size)
        history = None if self._controls else zeros
        return self._keeping(super().init(x), _Kept(zeros, zeros, history, history))

    def return_terms(self, w: jax.Array, v: jax.Array, t: Transition) -> tuple[Any, Any]:
        """`G = v + rho delta + gamma c (G_next - v_next)`, whose `c <= 1` bounds the variance."""
        gamma, c = self.core.gamma, _CONTROL_FADE if self._controls else jnp.minimum(t.rho, 1)
        return v + t.rho * (t.reward - v) + (t.rho - c) * gamma * dot(w, t.next_x), gamma * c

    def update_if(self, active: Flag, s: State, t: Transition) -> State:
        kept = s[self.slot].kept
        size = magnitudes(t.x)
        d = add(kept.d, active * total(size), size)
        return super().update_if(active, self._keeping(s, kept._replace(d=d)), t)

    def end_episode(self, s: State, next_x: Features) -> State:
        d, D, first_w, last_C = s[self.slot].kept
        s, C = self.settle(s, next_x, jnp.zeros_like(d), 1)
        seen = d > 0
        if self._controls:
            D = D + d
            gain = self.gain * jnp.where(C > 0, 1, _DOWNWARD_GAIN)
            w = s["w"] + jnp.where(seen, C / jnp.maximum(d, D / gain), 0)
        else:
            # While corrections agree they are signal, so the step does not shrink (Kesten, 1958).
            agree = jnp.sum(jnp.where(D > 0, C * last_C / D, 0)) > 0
            D = jnp.where(agree, jnp.maximum(D, d), D + d)
            # The learner's own move is averaged too, or its noise would set a floor.
            share = jnp.minimum(1, self.gain * d / D)
            w = jnp.where(seen, first_w + share * (s["w"] - first_w + C / d), s["w"])
            first_w, last_C = w, jnp.where(seen, C, last_C)
        kept = _Kept(jnp.zeros_like(d), D, first_w, last_C)
        return super().end_episode(self._keeping(s, kept) | {"w": w}, next_x)


def auto(learner: Learner, **settings: Any) -> Learner:
    """`learner` with a Monte Carlo correction that needs no `beta`.

    `settings` are `gain`, which rarely needs changing, and any of the learner's own.
    """
    return Auto.around(learner, **settings)
