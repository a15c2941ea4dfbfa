"""What a linear learner is, and how to run one over logged transitions."""

from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from tdax.core.errors import InputError
from tdax.core.flow import PyTree
from tdax.core.settings import Default, Settings, internal, number
from tdax.updates.vectors import Features, Sparse, dot

type State = dict[str, PyTree]


class Transition(NamedTuple):
    """One step: features `x` and `next_x` of shape `[d]`, and scalars `reward` and `rho`.

    `next_x` is zero at termination, and not at a time limit. `rho` is the importance ratio.
    `pi` is the target policy's chance of the action, which only Tree Backup and ABTD need.
    """

    x: Features
    reward: jax.Array
    next_x: Features
    rho: jax.Array | float = 1.0
    pi: jax.Array | float | None = None


class Learner(Settings):
    """A linear update rule. Subclasses add their settings as fields and write `update`.

    The state is a dict, whose entry `"w"` holds the `[d]` weights.

    Attributes:
        gamma: The discount.
        decay: After n steps, each of `step_sizes` is divided by `1 + decay * n`.
        step_sizes: The names of those settings: `alpha`, unless a subclass lists others.
        traces: The entries of the state that return to zero when an episode ends.
    """

    gamma: float = Default(1.0)
    decay: float = number(0.0)
    step_sizes: ClassVar[tuple[str, ...]] = ("alpha",)
    traces: ClassVar[tuple[str, ...]] = ()
    learns_action_values: ClassVar[bool] = False
    follows_a_direction: ClassVar[bool] = (
        True  # Whether its updates are in proportion to its steps.
    )

    def init(self, x: Features) -> State:
        """The first state, for features like `x`: by default zeros for `w` and each trace."""
        return {name: jnp.zeros(x.size) for name in ("w", *self.traces)}

    def update(self, s: State, t: Transition) -> State:
        """The state after learning from one transition."""
        raise NotImplementedError

    def end_episode(self, s: State, next_x: Features) -> State:
        """The state after an episode whose last transition led to `next_x`."""
        return s | {name: jnp.zeros_like(s[name]) for name in self.traces if name in s}

    def end_window(self, s: State, next_x: Features) -> State:
        """The state after a window of a continuing task, through which traces go on."""
        return s

    def td_error(self, w: jax.Array, t: Transition) -> jax.Array:
        """`delta = r + gamma w.x' - w.x`."""
        return t.reward + self.gamma * dot(w, t.next_x) - dot(w, t.x)

    def at(self, step: jax.Array | int) -> Self:
        now = super().at(step)
        factor = 1 / (1 + now.core.decay * step)
        sizes = {name: getattr(now, name, None) for name in now.step_sizes}
        return now.replace(**{n: size * factor for n, size in sizes.items() if size is not None})

    def for_features(self, table: np.ndarray) -> Self:
        """A copy that is ready for the `[n, d]` features. It may refuse them."""
        return self

    @property
    def core(self) -> Learner:
        """The learner inside all wrappers."""
        return self


class Wrapper(Learner):
    """A learner made from another. It keeps its own state under the key `slot`."""

    learner: Learner = internal(traced=True)
    gamma: float = internal()
    decay: float = internal()
    slot: ClassVar[str]

    def end_episode(self, s: State, next_x: Features) -> State:
        inner, own = self.split(s)
        return self.learner.end_episode(inner, next_x) | {self.slot: own}

    def end_window(self, s: State, next_x: Features) -> State:
        inner, own = self.split(s)
        return self.learner.end_window(inner, next_x) | {self.slot: own}

    def for_features(self, table: np.ndarray) -> Self:
        return self.replace(learner=self.learner.for_features(table))

    @property
    def name(self) -> str:
        return type(self).__name__.lower()

    def split(self, s: State) -> tuple[State, PyTree]:
        """The wrapped learner's state, and the wrapper's."""
        return {name: value for name, value in s.items() if name != self.slot}, s[self.slot]

    @classmethod
    def around(cls, learner: Learner, **settings: Any) -> Self:
        if not isinstance(learner, Learner):
            raise InputError(f"only a linear learner can be wrapped, not {type(learner).__name__}")
        wrapped = cls(learner=learner)
        wrapped.refuse_shared_names()
        return wrapped.set(**settings)

    @property
    def core(self) -> Learner:
        return self.learner.core


def checked_update(learner: Learner, s: State, t: Transition) -> State:
    """`learner.update`, with a clear error if the state changes shape."""
    new = learner.update(s, t)
    if (found := jax.tree.map(jnp.shape, new)) != (wanted := jax.tree.map(jnp.shape, s)):
        raise InputError(
            f"{type(learner).__name__}.update must give a state shaped {wanted}, not {found}"
        )
    return new


def learn(learner: Learner, transitions: Transition, ended: jax.Array) -> State:
    """Runs `learner` over `T` logged transitions and returns its last state.

    Args:
        learner: Any learner, wrapped or not.
        transitions: `x` and `next_x` of shape `[T, d]`, `reward` `[T]`, `rho` `[T]` or a number.
        ended: `[T]`, true at the last step of each episode, however it ended.
    """
    if not isinstance(learner, Learner):
        raise InputError(f"learn takes a learner such as tdax.auto(tdax.TD()), not {learner!r}")
    learner, ended = learner.untied(), jnp.asarray(ended, bool)
    steps = jnp.arange(len(ended))
    x, next_x = (
        f if isinstance(f, Sparse) else jnp.asarray(f, float)
        for f in (transitions.x, transitions.next_x)
    )
    numbers = jax.tree.map(
        lambda x: jnp.asarray(x, float),
        (transitions.rho, transitions.pi),
        is_leaf=lambda x: isinstance(x, list),
    )
    rho, pi = jax.tree.map(lambda x: jnp.full(len(ended), x) if x.ndim == 0 else x, numbers)
    logged = Transition(x, jnp.asarray(transitions.reward, float), next_x, rho, pi)
    shapes = [leaf.shape for leaf in jax.tree.leaves((logged, ended))]
    dense_mismatch = not isinstance(x, Sparse) and (x.ndim != 2 or shapes[0] != shapes[2])
    if (
        dense_mismatch
        or {jnp.ndim(each) for each in (logged.reward, logged.rho, ended)} != {1}
        or {shape[:1] for shape in shapes} != {ended.shape}
    ):
        raise InputError(
            f"x and next_x must have shape [T, d], and reward, rho and ended [T]; got {shapes}"
        )
    if not isinstance(x, Sparse | jax.core.Tracer):
        learner = learner.for_features(np.asarray(x))

    def one(s: State, row: tuple[jax.Array, Transition, jax.Array]) -> tuple[State, None]:
        step, t, last = row
        now = learner.at(step)
        s = now.update(s, t)
        return jax.lax.cond(last, lambda s: now.end_episode(s, t.next_x), lambda s: s, s), None

    first = learner.init(jax.tree.map(lambda x: x[0], logged.x))
    return jax.lax.scan(one, first, (steps, logged, ended))[0]
