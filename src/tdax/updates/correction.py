"""ATDMC (He et al., 2021): a Monte Carlo correction at the end of each episode.

The correction is `C = sum_t (G_t - v_t) x_t`. A return is linear in the next one,
`G_t = offset_t + carry_t G_next`, so the steps seen so far reduce to `C + G_next Z`.
"""

import functools
import math
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp

from tdax.core.errors import InputError
from tdax.core.flow import PyTree, when
from tdax.core.settings import Default, internal
from tdax.updates.average import Average
from tdax.updates.learner import Learner, State, Transition, Wrapper, checked_update
from tdax.updates.vectors import Features, Sparse, add, dot

type Scalar = jax.Array | float
type _Three = tuple[jax.Array, jax.Array, jax.Array]


class Steps(NamedTuple):
    """A chunk of steps, stacked on the first axis."""

    x: Features
    value: jax.Array
    offset: jax.Array
    carry: jax.Array


class Pending(NamedTuple):
    """The episode so far: the folded steps in `Z` and `C`, and `logged` more in `log`."""

    Z: jax.Array
    C: jax.Array
    folded: jax.Array
    log: Steps | None
    logged: jax.Array
    history: PyTree = None  # What a subclass keeps across episodes.


def backward(
    into: jax.Array, scale: Scalar, steps: Steps, count: jax.Array | int, G: Scalar
) -> tuple[jax.Array, jax.Array]:
    """Adds `scale (G_t - v_t) x_t` for the first `count` steps, from the return `G` after them.

    Also gives the first step's return.
    """

    def one(carry: _Three) -> _Three:
        left, into, G = carry
        step = jax.tree.map(lambda column: column[jnp.maximum(left - 1, 0)], steps)
        G = step.offset + step.carry * G
        return left - 1, add(into, scale * (G - step.value), step.x), G

    start = (jnp.asarray(count), into, jnp.asarray(G, into.dtype))
    single = len(steps.value) == 1 and isinstance(count, int)
    _, into, G = one(start) if single else jax.lax.while_loop(lambda c: c[0] > 0, one, start)
    return into, G


def fold(Z: jax.Array, C: jax.Array, steps: Steps) -> tuple[jax.Array, jax.Array]:
    """Folds a chunk into `Z` and `C`. A chunk of one is the paper's online form."""
    count, zeros = len(steps.value), jnp.zeros_like(steps.value)
    C, G = backward(C, 1, steps, count, 0)
    fresh, reach = backward(
        jnp.zeros_like(Z), 1, Steps(steps.x, zeros, zeros, steps.carry), count, 1
    )
    return reach * Z + fresh, C + G * Z


class Correction(Wrapper):
    """Gathers the correction. Subclasses say in `correct` how it moves the weights.

    Sparse features are logged in chunks, so an episode that fits in one
    never touches the whole table. The chunk's length changes no result.
    """

    chunk: int = internal(512)
    max_steps: float = internal(math.inf)  # Of an episode, where that is known.
    slot = "correction"

    def return_terms(self, w: jax.Array, v: jax.Array, t: Transition) -> tuple[Scalar, Scalar]:
        """`G = v + rho (r + gamma G_next - v)`, as an offset and a carry."""
        return v + t.rho * (t.reward - v), t.rho * self.core.gamma

    def init(self, x: Features) -> State:
        log, zero = None, jnp.zeros(())
        if isinstance(x, Sparse) and self.chunk > 1:
            log = jax.tree.map(
                lambda a: jnp.repeat(a[None], self.chunk, 0), Steps(x, zero, zero, zero)
            )
        pending = Pending(jnp.zeros(x.size), jnp.zeros(x.size), jnp.array(False), log, jnp.int32(0))
        return self.learner.init(x) | {self.slot: pending}

    def update(self, s: State, t: Transition) -> State:
        inner, p = self.split(s)
        inner = checked_update(self.learner, inner, t)
        v = dot(inner["w"], t.x)
        step = Steps(*jax.tree.map(jnp.asarray, (t.x, v, *self.return_terms(inner["w"], v, t))))
        if p.log is None:
            Z, C = fold(p.Z, p.C, jax.tree.map(lambda a: a[None], step))
            return inner | {self.slot: p._replace(Z=Z, C=C)}

        write = functools.partial(jax.lax.dynamic_update_index_in_dim, allow_negative_indices=False)
        log = jax.tree.map(lambda column, new: write(column, new, p.logged, 0), p.log, step)
        Z, C, logged, folded = p.Z, p.C, p.logged + 1, p.folded
        if self.max_steps >= self.chunk:
            full = logged == self.chunk
            Z, C = when(full, lambda sums: fold(*sums, log), (Z, C))
            logged, folded = jnp.where(full, 0, logged), folded | full
        return inner | {self.slot: Pending(Z, C, folded, log, logged, p.history)}

    def correct(self, s: State, next_x: Features) -> State:
        """The state with the correction applied, and nothing pending."""
        raise NotImplementedError

    def end_episode(self, s: State, next_x: Features) -> State:
        return super().end_episode(self.correct(s, next_x), next_x)

    def end_window(self, s: State, next_x: Features) -> State:
        return super().end_window(self.correct(s, next_x), next_x)

    def settle(
        self, s: State, next_x: Features, into: jax.Array, scale: Scalar
    ) -> tuple[State, jax.Array]:
        """Gives the state with nothing pending, and `into + scale C`."""
        inner, p = self.split(s)
        G = dot(inner["w"], next_x)  # The tail of the return at a time limit, and 0 at termination.

        def empty(carry: _Three) -> _Three:
            into, Z, C = carry
            return into + scale * (C + G * Z), jnp.zeros_like(Z), jnp.zeros_like(C)

        if p.log is not None:
            into, G = backward(into, scale, p.log, p.logged, G)
            into, Z, C = when(p.folded, empty, (into, p.Z, p.C))
        else:
            into, Z, C = empty((into, p.Z, p.C))
        fresh = p._replace(Z=Z, C=C, folded=jnp.array(False), logged=jnp.int32(0))
        return inner | {self.slot: fresh}, into

    @classmethod
    def around(cls, learner: Learner, **settings: Any) -> Self:
        if isinstance(learner, Average):
            raise InputError("average must wrap the correction, as in td+atdmc+average")
        return super().around(learner, **settings)


class ATDMC(Correction):
    beta: float = Default(1e-4)
    step_sizes = ("beta",)

    def correct(self, s: State, next_x: Features) -> State:
        s, w = self.settle(s, next_x, s["w"], self.beta)
        return s | {"w": w}


class Eq24(ATDMC):
    def return_terms(self, w: jax.Array, v: jax.Array, t: Transition) -> tuple[Scalar, Scalar]:
        return t.rho * t.reward, self.core.gamma


def atdmc(learner: Learner, **settings: Any) -> Learner:
    """`learner` with `w += beta sum_t (G_t - v_t) x_t` at the end of each episode.

    `settings` are `beta` and any of the learner's own.
    """
    return ATDMC.around(learner, **settings)


def eq24(learner: Learner, **settings: Any) -> Learner:
    """`atdmc` with the paper's equation 24, which is biased off-policy. For its Figure 6."""
    return Eq24.around(learner, **settings)


class _Returns(ATDMC):
    slot = "returns"


class _Still(Learner):
    def update(self, s: State, t: Transition) -> State:
        return s


class MonteCarlo(Learner):
    """Every-visit Monte Carlo: the correction alone, with the step `alpha`."""

    alpha: float = Default(0.01)
    follows_a_direction = False

    @property
    def _rule(self) -> Learner:
        return _Returns(learner=_Still(gamma=self.gamma), beta=self.alpha)

    def init(self, x: Features) -> State:
        return self._rule.init(x)

    def update(self, s: State, t: Transition) -> State:
        return self._rule.update(s, t)

    def end_episode(self, s: State, next_x: Features) -> State:
        return self._rule.end_episode(s, next_x)

    end_window = end_episode
