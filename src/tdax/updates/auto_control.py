"""`auto` in control: a normalised step, and a Monte Carlo correction that sets its own.

With `d_i = sum_t |x_ti| sum_j |x_tj|` over an episode, `d` bounds the curvature of the
episode's squared error, so `C / d` is a full step that cannot overshoot, at any scale of
features or rewards. Each weight takes the share `d_i / D_i` of it, where `D` sums `d`.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from tdax.updates.auto import Auto, inverse
from tdax.updates.correction import Correction, Scalar
from tdax.updates.learner import State, Transition
from tdax.updates.vectors import Features, Sparse, add, dense, dot, magnitudes, squared_norm, total

# A return below the estimate may be the fault of exploring or of an old policy.
_DOWNWARD_GAIN = 0.25
_FADE = 0.99  # Less epsilon.
# Chosen on Mountain Car, CartPole, Acrobot and the cliff, with seeds from 800,000 up.
_LAM, _DECAY, _DECAY_BY_EPSILON, _LEAST_STEP = 0.6, 0.01, 2.5, 0.02
_MEMORY = 0.99  # Of `D`, at each episode that meets a feature. It keeps the share above 0.


class _History(NamedTuple):
    d: jax.Array
    D: jax.Array
    episodes: jax.Array
    mean_norm: jax.Array  # Of the squared features.
    sizes: jax.Array | None  # None if the features are used as they come.


class AutoControl(Auto, Correction):
    def _with_history(self, s: State, history: _History) -> State:
        return s | {self.slot: s[self.slot]._replace(history=history)}

    def init(self, x: Features) -> State:
        # Where all active features have one value, as tiles do, none has a size of its own.
        alike = isinstance(x, Sparse) and jnp.ndim(x.value) == 0
        # Sizes learned only from visits would make a distant Gaussian's tail a spike, and diverge.
        known = self.sizes is not None
        sizes = self.first_sizes(x.size) if self.rescales and known and not alike else None
        zeros, zero = jnp.zeros(x.size), jnp.zeros(())
        return self._with_history(super().init(x), _History(zeros, zeros, zero, zero, sizes))

    def return_terms(self, w: jax.Array, v: jax.Array, t: Transition) -> tuple[Scalar, Scalar]:
        """`G = v + delta + gamma c (G_next - v_next)`, whose `c < 1` tames long episodes."""
        gamma, c = self.core.gamma, jnp.maximum(_FADE - self.settings()["epsilon"], 0)
        return t.reward + (1 - c) * gamma * dot(w, t.next_x), gamma * c

    def update(self, s: State, t: Transition) -> State:
        history = s[self.slot].history
        if (old := history.sizes) is not None:
            sizes = jnp.maximum(old, jnp.maximum(abs(dense(t.x)), abs(dense(t.next_x))))
            # A weight shrinks as its feature's size grows, since it was learned on the small one.
            s, history = (
                s | {"w": s["w"] * jnp.where(old > 0, old, jnp.where(sizes > 0, sizes, 1))},
                history._replace(sizes=sizes),
            )
            t = t._replace(x=_times(t.x, inverse(sizes)), next_x=_times(t.next_x, inverse(sizes)))
        size, norm = magnitudes(t.x), squared_norm(t.x)
        mean_norm = jnp.where(history.mean_norm > 0, 0.99 * history.mean_norm + 0.01 * norm, norm)
        history = history._replace(d=add(history.d, total(size), size), mean_norm=mean_norm)
        stepped = self._stepped(history, norm)
        return _as_given(Correction.update(stepped, self._with_history(s, history), t), history)

    def _stepped(self, history: _History, norm: Scalar) -> AutoControl:
        """With a step that would at first remove a whole error, and falls faster with exploring."""
        decay = _DECAY + _DECAY_BY_EPSILON * self.settings()["epsilon"]
        share = jnp.maximum(1 / (1 + decay * history.episodes), _LEAST_STEP)
        step = share * inverse(jnp.maximum(history.mean_norm, norm))
        return self.replace(learner=self.learner_with(step, _LAM))

    def correct(self, s: State, next_x: Features) -> State:
        history = s[self.slot].history
        d, D, seen = history.d, history.D, history.d > 0
        s, C = self.settle(s, next_x, jnp.zeros_like(d), 1)
        D = jnp.where(seen, _MEMORY * D + d, D)
        gain = self.gain * jnp.where(C > 0, 1, _DOWNWARD_GAIN)
        w = s["w"] + jnp.where(seen, C / jnp.maximum(d, D / gain), 0)
        history = history._replace(d=jnp.zeros_like(d), D=D, episodes=history.episodes + 1)
        return self._with_history(s, history) | {"w": w}

    def end_episode(self, s: State, next_x: Features) -> State:
        return self._close(Correction.end_episode, s, next_x)

    def end_window(self, s: State, next_x: Features) -> State:
        return self._close(Correction.end_window, s, next_x)

    def _close(self, close: Callable[..., State], s: State, next_x: Features) -> State:
        history = s[self.slot].history
        if (sizes := history.sizes) is not None:
            s, next_x = (
                s | {"w": s["w"] * jnp.where(sizes > 0, sizes, 1)},
                _times(next_x, inverse(sizes)),
            )
        return _as_given(close(self._stepped(history, 0), s, next_x), history)


def _times(x: Features, unit: jax.Array) -> Features:
    return x * unit[x.index] if isinstance(x, Sparse) else x * unit


def _as_given(s: State, history: _History) -> State:
    """With the weights for the features as they come."""
    if history.sizes is None:
        return s
    return s | {"w": s["w"] / jnp.where(history.sizes > 0, history.sizes, 1)}
