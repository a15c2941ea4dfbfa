"""Transitions in the standardised units that the GAN and the R-RU work in."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from tdax.updates.q_learning import Batch


class Sample(NamedTuple):
    """`state` is `[n, k]`, `action` one-hot, `outcome` `[n, k + 1]` holds `s' - s` and the reward,
    and `flag` `[n, 1]` is 1 at termination."""

    state: jax.Array
    action: jax.Array
    outcome: jax.Array
    flag: jax.Array


class Units(NamedTuple):
    """What the data says of each continuous column.

    `mean` and `std` are those of `s`, `s' - s` and the reward. The range, and whether all
    values are whole numbers, are those of `s`, `s'` and the reward.
    """

    mean: jax.Array
    std: jax.Array
    low: jax.Array
    high: jax.Array
    whole: jax.Array
    least_change: jax.Array
    most_change: jax.Array

    @classmethod
    def blank(cls, k: int) -> Units:
        zeros = jnp.zeros(2 * k + 1)
        return cls(zeros, zeros, zeros, zeros, zeros > 0, zeros[:k], zeros[:k])

    @classmethod
    def of(cls, batch: Batch) -> Units:
        table, values = columns(batch), _side_by_side(batch.obs, batch.next_obs, batch.reward)
        low, high, k = table.min(0), table.max(0), table.shape[1] // 2
        std, whole = jnp.where(low < high, table.std(0), 0), (values == values.round()).all(0)
        return cls(table.mean(0), std, values.min(0), values.max(0), whole, low[k:-1], high[k:-1])

    def standardise(self, table: jax.Array) -> jax.Array:
        """A constant column becomes zero."""
        varies = self.std > 0
        return (table - self.mean) * (varies / jnp.where(varies, self.std, 1))

    def encode(self, batch: Batch, actions: int) -> Sample:
        table = self.standardise(columns(batch))
        state, outcome = jnp.split(table, [len(self.mean) // 2], 1)
        action = jax.nn.one_hot(batch.action, actions, dtype=table.dtype)
        return Sample(state, action, outcome, batch.terminated[:, None].astype(table.dtype))

    def decode(self, sample: Sample, obs_shape: tuple[int, ...]) -> Batch:
        table = jnp.concatenate([sample.state, sample.outcome], 1) * self.std + self.mean
        obs, change = jnp.split(table[:, :-1], 2, 1)
        k = obs.shape[1]
        obs = self._in_range(obs, slice(k))
        change = jnp.clip(change, self.least_change, self.most_change)
        next_obs = self._in_range(obs + change, slice(k, -1))
        obs, next_obs = (x.reshape(-1, *obs_shape) for x in (obs, next_obs))
        action, reward = sample.action.argmax(1).astype(jnp.int32), self._in_range(table[:, -1], -1)
        return Batch(obs, action, reward, next_obs, sample.flag[:, 0] > 0.5)

    def _in_range(self, x: jax.Array, at: slice | int) -> jax.Array:
        return jnp.clip(jnp.where(self.whole[at], x.round(), x), self.low[at], self.high[at])


def columns(batch: Batch) -> jax.Array:
    """`[n, 2k + 1]`: `s`, `s' - s` and the reward."""
    return _side_by_side(batch.obs, batch.next_obs - batch.obs, batch.reward)


def _side_by_side(*parts: jax.Array) -> jax.Array:
    return jnp.concatenate([x.reshape(len(x), -1) for x in parts], 1)
