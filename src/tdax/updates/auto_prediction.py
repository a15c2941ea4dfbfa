"""`auto` in prediction: a blend of two averaged estimates.

One is the learner's, with a long trace, whose fixed point is near the best that the features allow.
The other comes from replaying recent steps through TD(0), and has little noise. The returns say
how much of each to take. All rates fall with an age, which a change in the task winds back.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from tdax.updates.auto import Auto, inverse
from tdax.updates.learner import Learner, State, Transition, checked_update
from tdax.updates.vectors import Features, dense, dot

# Chosen on `random_mdp` problems below 2000. Halving or doubling any changes little.
_LAM, _STEP, _STEP_DECAY = 0.9, 0.3, 0.15
_REPLAY_STEP, _REPLAY_DECAY, _KEPT, _REPLAYED = 3, 0.07, 512, 16
_ANCHOR = 0.5  # Replay is drawn to the blend with the weight of so many steps, or it would overfit.
_AVERAGING = 3  # Of n steps, the average leans on about the last n / 3.
_PRIOR_SHARE, _PRIOR_SPREAD = 0.4, 0.25
_MOST_RATIO = 32  # Of a product of importance ratios, past which the trace is shortened.
_ALARM, _ALARM_STEPS, _WIND_BACK = 5, 100, 0.98
_GOLDEN = 0x9E3779B9  # Its multiples, as fractions of 2^32, spread evenly.


class _Evidence(NamedTuple):
    """Sums for a regression of the returns on the gap between the two estimates."""

    squares: jax.Array
    products: jax.Array
    noise: jax.Array
    trace: jax.Array

    def share(self) -> jax.Array:
        """The learner's share: the regression's, drawn to the prior while that is noisy."""
        prior = self.noise * inverse(_PRIOR_SPREAD**2 * self.squares)
        pull = (self.products - _PRIOR_SHARE * self.squares) * inverse(self.squares + prior)
        return jnp.clip(_PRIOR_SHARE + pull, 0, 1)


class _Own(NamedTuple):
    """All weights here but the learner's are for features of size 1."""

    learner: State
    replayed: jax.Array
    averages: jax.Array  # `[2, d]`: of the replayed weights, and of the learner's.
    recent: jax.Array  # `[_KEPT, 2d + 2]`: x, next_x, reward and rho.
    sizes: jax.Array
    steps: jax.Array
    age: jax.Array
    mean_norm: jax.Array  # Of the squared features.
    ratio: jax.Array  # The largest product of importance ratios in the trace.
    largest: jax.Array  # `[2]`: of a first value, and of a reward.
    unrest: jax.Array  # `[2]`: how far the replayed weights stray, of late and over the age.
    evidence: _Evidence


class AutoPrediction(Auto):
    slot = "auto"

    def init(self, x: Features) -> State:
        d, zero, pair = x.size, jnp.zeros(()), jnp.zeros(2)
        own = _Own(
            self.learner.init(w := jnp.zeros(d)), w, jnp.zeros((2, d)),
            jnp.zeros((_KEPT, 2 * d + 2)), self.first_sizes(d), jnp.uint32(0), zero, zero, zero,
            pair, pair, _Evidence(zero, zero, zero, zero),
        )  # fmt: skip
        return {"w": w, self.slot: own}

    def update(self, s: State, raw: Transition) -> State:
        raw = raw._replace(x=dense(raw.x), next_x=dense(raw.next_x))
        own, gamma = self._meet(s[self.slot], raw, s["w"]), self.core.gamma
        unit = inverse(own.sizes)
        t = raw._replace(x=(x := dense(raw.x) * unit), next_x=raw.next_x * unit)
        # No value can pass this, so it stops whichever estimate would diverge.
        bound = 2 * jnp.maximum(
            own.largest[0], own.largest[1] / jnp.maximum(1 - gamma, 1 / own.steps)
        )
        fade = jnp.minimum(_LAM, _MOST_RATIO * inverse(own.ratio * gamma * t.rho))

        learner = self._learn(own, t if self.rescales else raw, fade)
        learned = learner["w"] * (1 if self.rescales else own.sizes)
        shrink = _shrink(learned, x, bound)
        replayed = own.replayed + self._replay(own, unit)
        latest = jnp.stack([replayed * _shrink(replayed, x, bound), learned * shrink])
        averages = own.averages + _AVERAGING / (own.age + _AVERAGING - 1) * (latest - own.averages)

        evidence = self._weigh(own, t, fade)
        stray = ((own.replayed - own.averages[0]) @ x * _per_value(own)) ** 2
        spans = jnp.stack([jnp.minimum(own.age, _ALARM_STEPS), own.age])
        unrest = own.unrest + (stray - own.unrest) / spans
        own = own._replace(
            learner=learner | {"w": learner["w"] * shrink},
            replayed=latest[0],
            averages=averages,
            age=jnp.where(unrest[0] > _ALARM * unrest[1], _WIND_BACK * own.age, own.age),
            ratio=jnp.maximum(1, own.ratio * gamma * fade) * t.rho,
            unrest=unrest,
            evidence=evidence,
        )
        return {"w": _blend(own) * unit, self.slot: own}

    def _meet(self, own: _Own, raw: Transition, w: jax.Array) -> _Own:
        """Takes in the step's sizes, and keeps it for replay. The first also takes in `w`."""
        x, next_x = dense(raw.x), dense(raw.next_x)
        sizes = jnp.maximum(own.sizes, jnp.maximum(abs(x), abs(next_x)))
        first, start, steps = own.steps == 0, w * sizes, own.steps + 1
        learned = jnp.where(first, start if self.rescales else w, own.learner["w"])
        row = jnp.concatenate([x, next_x, jnp.stack([raw.reward, raw.rho])])
        norm = jnp.sum((x * inverse(sizes)) ** 2)
        largest = jnp.maximum(own.largest, jnp.stack([first * abs(start).sum(), abs(raw.reward)]))
        own = own._replace(
            learner=own.learner | {"w": learned},
            replayed=jnp.where(first, start, own.replayed),
            averages=jnp.where(first, start, own.averages),
            recent=jax.lax.dynamic_update_index_in_dim(own.recent, row, own.steps % _KEPT, 0),
            sizes=sizes,
            steps=steps,
            age=own.age + 1,
            mean_norm=own.mean_norm + (norm - own.mean_norm) / (own.age + 1),
        )
        # Sums of squares are in units of the largest value, or they could leave float32's range.
        change = (own.largest.max() * inverse(largest.max())) ** 2
        squares, products, noise, trace = own.evidence
        evidence = _Evidence(
            change * squares, change * products, change**2 * noise, change**0.5 * trace
        )
        return own._replace(largest=largest, unrest=change * own.unrest, evidence=evidence)

    def _step(self, own: _Own, first: float, decay: float) -> jax.Array:
        features = jnp.maximum(jnp.sum(own.sizes > 0), 1)
        return first * inverse(own.mean_norm) * jax.lax.rsqrt(1 + decay * own.age / features)

    def _learn(self, own: _Own, t: Transition, fade: jax.Array) -> State:
        """The learner's update, at a step that cannot overshoot along its trace."""
        size, trace = jnp.linalg.norm(t.x), jnp.linalg.norm(own.learner.get("e", jnp.zeros(1)))
        step = self._step(own, _STEP, _STEP_DECAY)
        step /= jnp.maximum(1, step * t.rho * (self.core.gamma * fade * trace + size) * size)
        return checked_update(self.learner_with(step, fade), own.learner, t)

    def _replay(self, own: _Own, unit: jax.Array) -> jax.Array:
        """The mean TD(0) update of some recent steps, cut short where it would overshoot."""
        held, d = jnp.clip(own.age, 1, _KEPT).astype(jnp.uint32), len(unit)
        draws = own.steps * _REPLAYED + jnp.arange(_REPLAYED, dtype=jnp.uint32)
        spread, anchor = draws * jnp.uint32(_GOLDEN), _ANCHOR * own.mean_norm / own.age
        rows = own.recent[(own.steps - 1 - jax.lax.mulhi(spread, held)) % _KEPT]
        x, next_x, (reward, rho) = rows[:, :d] * unit, rows[:, d:-2] * unit, rows[:, -2:].T
        difference = x - self.core.gamma * next_x
        direction = (rho * (reward - difference @ own.replayed) / _REPLAYED) @ x
        direction += anchor * (_blend(own) - own.replayed)
        along = direction * _per_value(own)
        curvature = abs(jnp.mean(rho * (x @ along) * (difference @ along))) * inverse(along @ along)
        step = self.gain * self._step(own, _REPLAY_STEP, _REPLAY_DECAY)
        return step / jnp.maximum(1, step * (curvature + anchor)) * direction

    def _weigh(self, own: _Own, t: Transition, fade: jax.Array) -> _Evidence:
        """The evidence after this step, on predictions that were made before it."""
        w, per_value, keep = _blend(own), _per_value(own), own.age / (own.age + 1)
        gap, error = (
            dot(own.averages[1] - own.averages[0], t.x) * per_value,
            self.core.td_error(w, t) * per_value,
        )
        squares, products, noise, trace = own.evidence
        trace = t.rho * (self.core.gamma * fade * trace + gap)
        return _Evidence(
            keep * squares + gap**2,
            keep * products + own.evidence.share() * gap**2 + trace * error,
            keep**2 * noise + (trace * error) ** 2,
            trace,
        )

    def _unit(self, own: _Own, next_x: Features) -> jax.Array:
        return dense(next_x) * (inverse(own.sizes) if self.rescales else 1)

    def end_episode(self, s: State, next_x: Features) -> State:
        own, zero = s[self.slot], jnp.zeros(())
        learner = self._closing(own).end_episode(own.learner, self._unit(own, next_x))
        evidence = own.evidence._replace(trace=zero)
        return s | {self.slot: own._replace(learner=learner, ratio=zero, evidence=evidence)}

    def end_window(self, s: State, next_x: Features) -> State:
        own = s[self.slot]
        learner = self._closing(own).end_window(own.learner, self._unit(own, next_x))
        return s | {self.slot: own._replace(learner=learner)}

    def _closing(self, own: _Own) -> Learner:
        return self.learner_with(self._step(own, _STEP, _STEP_DECAY), _LAM)


def _blend(own: _Own) -> jax.Array:
    return own.averages[0] + own.evidence.share() * (own.averages[1] - own.averages[0])


def _per_value(own: _Own) -> jax.Array:
    return inverse(own.largest.max())


def _shrink(w: jax.Array, x: jax.Array, bound: jax.Array) -> jax.Array:
    """The factor that brings the value of `x` within `bound`."""
    value = abs(w @ x)
    return jnp.where(value > bound, bound / value, 1)
