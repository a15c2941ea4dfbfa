"""What is kept of a run: sums over its steps, and a row for each episode and each record."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from tdax.core.agent import Metrics
from tdax.core.names import BY_STEP, UNFINISHED
from tdax.core.sums import Sum


class Tally(NamedTuple):
    """Sums over some steps: of the rewards, and of whatever else each step records."""

    steps: jax.Array
    reward: Sum
    sums: dict[str, Sum]

    @classmethod
    def empty(cls, names: Metrics | dict[str, Sum]) -> Tally:
        return cls(jnp.int32(0), Sum.zero(), dict.fromkeys(names, Sum.zero()))

    def plus(self, reward: jax.Array, metrics: Metrics, exact: bool = False) -> Tally:
        sums = {name: total.plus(metrics[name]) for name, total in self.sums.items()}
        return Tally(self.steps + 1, self.reward.plus(reward, exact), sums)

    def means(self) -> Metrics:
        return {name: total.value / self.steps for name, total in self.sums.items()}


class Stretch(NamedTuple):
    """What has happened since the last record by step."""

    tally: Tally
    episodes: jax.Array
    returns: Sum
    after_a_record: jax.Array  # False until step 0 has had its own.

    @classmethod
    def empty(cls, like: Tally, after_a_record: bool) -> Stretch:
        return cls(Tally.empty(like.sums), jnp.int32(0), Sum.zero(), jnp.array(after_a_record))

    def plus_episode(self, episode: Tally) -> Stretch:
        returns = self.returns.plus(episode.reward.value)
        return self._replace(episodes=self.episodes + 1, returns=returns)


def episode_row(episode: Tally, measures: Metrics) -> Metrics:
    counts = {"steps": episode.steps.astype(float), "episode_return": episode.reward.value}
    return counts | episode.means() | measures


def whole_run_row(whole: Tally, measures: Metrics, sound: jax.Array) -> Metrics:
    """A run as if it were one episode, which is blank if the run diverged."""
    row = {
        name: jnp.where(sound, x, jnp.nan)[None] for name, x in episode_row(whole, measures).items()
    }
    return row | unfinished_row(Tally.empty(whole.sums)) | {"diverged": ~sound}


def step_row(stretch: Stretch, measures: Metrics) -> Metrics:
    """Means over the stretch, which are NaN if it is empty, and the measures at its end."""
    episodes = stretch.episodes.astype(float)
    row = {"episodes": episodes, "episode_return": stretch.returns.value / episodes}
    return {name + BY_STEP: x for name, x in (row | stretch.tally.means() | measures).items()}


def unfinished_row(episode: Tally) -> Metrics:
    """The episode that was under way when the run stopped."""
    row = {"return": jnp.where(episode.steps > 0, episode.reward.value, jnp.nan)}
    if episode.sums:
        row |= {"steps": episode.steps.astype(float)} | episode.means()
    return {UNFINISHED + name: value for name, value in row.items()}
