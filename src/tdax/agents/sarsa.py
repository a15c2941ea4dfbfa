"""The rules of linear control: Sarsa and its kin. `control.py` has the agent that applies them."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tdax.agents.exploration import candidates
from tdax.core.flow import PyTree
from tdax.core.settings import Default, internal, static
from tdax.updates.learner import Learner, State, Transition
from tdax.updates.rules import TD, Stepped, TrueOnlineTD
from tdax.updates.vectors import (
    Features,
    add,
    dot,
    overwrite,
)


class Control(Learner):
    """Mixed into a rule, makes it act epsilon-greedily and learn action values.

    Attributes:
        tilings: The number of tile grids; 8 unless the problem has its own.
        tiles: Tiles in each dimension of a grid; 4 unless the problem has its own.
        bounds: `(low, high)` of the observation. By default those of its space.
        features: Replaces tile coding: maps an observation to a `[d]` array or a `Sparse`.
        draw: Draws arrays of floats for each seed from a NumPy generator, such as a random basis.
            `features` gets them as its second argument.
    """

    epsilon: float = Default(0.1)
    tilings: int | None = static(None)
    tiles: int | None = static(None)
    bounds: Any = static(None)
    features: Callable[..., Features] | None = static(None)
    draw: Callable[[np.random.Generator], PyTree] | None = static(None)
    one_step: bool = internal(False)
    learns_action_values = True

    def target_policy(self, values: jax.Array) -> jax.Array | None:
        """The chance of each next action in the TD target. None takes the one that was chosen."""
        return None


class Sarsa(Control, TD):
    """Sarsa and Sarsa(λ) with replacing traces (Singh and Sutton, 1996)."""

    def init(self, x: Features) -> State:
        return {"w": jnp.zeros(x.size)} if self.one_step else super().init(x)

    def trace(self, e: jax.Array, t: Transition) -> jax.Array:
        return t.rho * overwrite(self.gamma * self.lam * e, t.x)


class ExpectedSarsa(Sarsa):
    """Expected Sarsa (van Seijen et al., 2009): the target averages over the policy's actions."""

    def target_policy(self, values: jax.Array) -> jax.Array:
        allowed, best = candidates(values, True), candidates(values, False)
        return self.epsilon * allowed / allowed.sum() + (1 - self.epsilon) * best / best.sum()


class QLearning(Sarsa):
    """Q-learning and Q(λ) (Watkins, 1989), whose trace is cut at an action that is not greedy."""

    def target_policy(self, values: jax.Array) -> jax.Array:
        best = candidates(values, False)
        return best / best.sum()


class NStepSarsa(Control, Stepped):
    """Sarsa on returns of `n_step` rewards (Sutton and Barto, 2018, section 7.2)."""

    n_step: int = static(4)
    follows_a_direction = False  # An episode's end makes several updates in turn.

    def init(self, x: Features) -> State:
        xs = jax.tree.map(lambda a: jnp.stack([jnp.zeros_like(a)] * self.n_step), x)
        return {
            "w": jnp.zeros(x.size),
            "xs": xs,
            "rewards": jnp.zeros(self.n_step),
            "held": jnp.int32(0),
        }

    def update(self, s: State, t: Transition) -> State:
        xs, rewards = jax.tree.map(
            lambda old, new: jnp.concatenate([old[1:], jnp.asarray(new)[None]]),
            (s["xs"], s["rewards"]),
            (t.x, t.reward),
        )
        s = s | {"xs": xs, "rewards": rewards, "held": jnp.minimum(s["held"] + 1, self.n_step)}
        return self._learn(s, 0, t.next_x)

    def end_episode(self, s: State, next_x: Features) -> State:
        s = jax.lax.fori_loop(1, self.n_step, lambda place, s: self._learn(s, place, next_x), s)
        return s | {"held": jnp.int32(0)}

    def _learn(self, s: State, place: jax.Array | int, next_x: Features) -> State:
        """Updates the step at that place among the latest, if it is of this episode."""
        x, later = jax.tree.map(lambda xs: xs[place], s["xs"]), jnp.arange(self.n_step) - place
        G = jnp.where(later >= 0, self.gamma ** jnp.maximum(later, 0), 0) @ s["rewards"]
        G += self.gamma ** (self.n_step - place) * dot(s["w"], next_x)
        held = self.n_step - place <= s["held"]
        return s | {"w": add(s["w"], held * self.alpha * (G - dot(s["w"], x)), x)}


class TrueOnlineSarsa(Control, TrueOnlineTD):
    """True online Sarsa(λ) (van Seijen and Sutton, 2014)."""
