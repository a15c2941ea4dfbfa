"""Batches of transitions, and the loss of Q-learning on one."""

from collections.abc import Callable
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np

from tdax.core.errors import InputError
from tdax.core.flow import PyTree
from tdax.core.spaces import bare

type Params = PyTree
type Apply = Callable[[Params, jax.Array], jax.Array]


class Batch(NamedTuple):
    """`n` transitions: observations of shape `[n, ...]`, and the rest `[n]`.

    `terminated` is false at a time limit. With action masks, the observations are `Masked`.
    """

    obs: jax.Array
    action: jax.Array
    reward: jax.Array
    next_obs: jax.Array
    terminated: jax.Array

    def check(self, actions: int) -> None:
        """Refuses shapes that would broadcast, and actions out of range unless they are traced."""
        obs, action, reward, next_obs, terminated = shapes = [jnp.shape(bare(x)) for x in self]
        if obs != next_obs or not obs[:1] == action == reward == terminated:
            raise InputError(
                "a Batch needs obs and next_obs of one shape [n, ...], and action, reward and "
                f"terminated of shape [n]; got {shapes}"
            )
        if jnp.issubdtype(jnp.result_type(self.action), jnp.inexact):
            raise InputError("a Batch needs its actions as integers, not floats")
        if not isinstance(self.action, jax.core.Tracer):
            for each in np.setdiff1d(self.action, np.arange(actions)):
                raise InputError(
                    f"actions must be whole numbers from 0 to {actions - 1}, not {each}"
                )


def q_loss(
    params: Params,
    target_params: Params,
    apply: Apply,
    batch: Batch,
    gamma: float | jax.Array,
    double: bool = False,
    advantage: float | jax.Array = 0.0,
    huber: float | jax.Array = 0.0,
) -> jax.Array:
    """The mean squared TD error. `apply(params, obs)` gives `[n, actions]` values.

    `gamma` is a number or `[n]`. With `double`, `params` choose the next action (van Hasselt
    et al., 2016). `advantage` lowers each target by that share of its action's gap to the
    best one (Bellemare et al., 2016). Past any `huber`, an error's loss grows in a line.
    """
    values, later = apply(params, batch.obs), apply(target_params, batch.next_obs)
    batch.check(values.shape[-1])
    chex.assert_shape([values, later], (len(batch.action), None))
    chex.assert_rank([gamma, advantage], [{0, 1}, 0])
    best = pick(later, apply(params, batch.next_obs).argmax(1)) if double else later.max(1)
    taken = pick(values, batch.action)
    target = batch.reward + gamma * jnp.where(batch.terminated, 0, best)
    target -= advantage * (values.max(1) - taken)
    error = jax.lax.stop_gradient(target) - taken
    near = jnp.where(huber > 0, jnp.clip(error, -huber, huber), error)
    return jnp.mean(near * (2 * error - near))


def lambda_returns(
    reward: jax.Array,
    later: jax.Array,
    terminated: jax.Array,
    truncated: jax.Array,
    gamma: float,
    lam: float,
) -> jax.Array:
    """`G = r + gamma ((1 - lam) later + lam G')` along the first axis (Peng and Williams, 1996).

    `later` is the next observation's greedy value. It is `G'` at a time limit and in the last row.
    """
    chex.assert_equal_shape([reward, later, terminated, truncated])

    def back(following: jax.Array, row: tuple[jax.Array, ...]) -> tuple[jax.Array, jax.Array]:
        reward, later, terminated, truncated = row
        tail = jnp.where(truncated, later, (1 - lam) * later + lam * following)
        return (G := reward + gamma * jnp.where(terminated, 0, tail)), G

    return jax.lax.scan(back, later[-1], (reward, later, terminated, truncated), reverse=True)[1]


def pick(values: jax.Array, action: jax.Array) -> jax.Array:
    """NaN, and a NaN gradient, for an action out of range, which `jit` cannot refuse."""
    known = (action >= 0) & (action < values.shape[1])
    chosen = (action[:, None] == jnp.arange(values.shape[1])) | ~known[:, None]
    return jnp.sum(jnp.where(chosen, values, 0), 1) * jnp.where(known, 1, jnp.nan)
