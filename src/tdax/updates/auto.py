"""A correction that sets its own step.

With `d_i = sum_t |x_ti| sum_j |x_tj|` over an episode, `d` bounds the curvature of the
episode's squared error, so `C / d` is a full step that cannot overshoot, at any scale of
features or rewards. Each weight takes the share `d_i / D_i` of it, where `D` sums `d`.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from tdax.core.settings import number
from tdax.updates.correction import Correction, Scalar
from tdax.updates.learner import Learner, State, Transition
from tdax.updates.vectors import Features, add, dot, magnitudes, total

# In control, a return below the estimate may be the fault of exploring or of an old policy.
_DOWNWARD_GAIN = 0.25
_CONTROL_FADE = 0.99


class _History(NamedTuple):
    d: jax.Array
    D: jax.Array
    first_w: jax.Array | None  # In prediction: the weights when the episode began,
    last_C: jax.Array | None  # and each feature's last correction.


class Auto(Correction):
    gain: float = number(2.0)

    @property
    def _controls(self) -> bool:
        return self.core.learns_action_values

    def _with_history(self, s: State, history: _History) -> State:
        return s | {self.slot: s[self.slot]._replace(history=history)}

    def init(self, x: Features) -> State:
        zeros = jnp.zeros(x.size)
        earlier = None if self._controls else zeros
        return self._with_history(super().init(x), _History(zeros, zeros, earlier, earlier))

    def return_terms(self, w: jax.Array, v: jax.Array, t: Transition) -> tuple[Scalar, Scalar]:
        """`G = v + rho delta + gamma c (G_next - v_next)`, whose `c <= 1` bounds the variance."""
        gamma, c = self.core.gamma, _CONTROL_FADE if self._controls else jnp.minimum(t.rho, 1)
        return v + t.rho * (t.reward - v) + (t.rho - c) * gamma * dot(w, t.next_x), gamma * c

    def update(self, s: State, t: Transition) -> State:
        history = s[self.slot].history
        size = magnitudes(t.x)
        d = add(history.d, total(size), size)
        return super().update(self._with_history(s, history._replace(d=d)), t)

    def correct(self, s: State, next_x: Features) -> State:
        d, D, first_w, last_C = s[self.slot].history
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
        history = _History(jnp.zeros_like(d), D, first_w, last_C)
        return self._with_history(s, history) | {"w": w}


def auto(learner: Learner, **settings: Any) -> Learner:
    """`learner` with a Monte Carlo correction that needs no `beta`.

    `settings` are `gain`, which rarely needs changing, and any of the learner's own.
    """
    return Auto.around(learner, **settings)
