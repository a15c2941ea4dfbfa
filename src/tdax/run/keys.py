"""Which random key each part of a run gets. Nothing else decides a run's luck."""

from typing import NamedTuple

import jax
from jax.random import fold_in

from tdax.core.agent import Agent
from tdax.core.problem import KEY_KIND

type Count = jax.Array | int


def seed_key(seed: Count) -> jax.Array:
    """The key of a seed's run."""
    return jax.random.key(seed, impl=KEY_KIND)


class AgentKeys(NamedTuple):
    """To start an episode on an observation, to act on it, and to learn from the step after."""

    start: jax.Array
    act: jax.Array
    update: jax.Array


class Streams(NamedTuple):
    """A key for each purpose, into which a count is folded.

    The environment's go by the episode, so agents on one seed meet the same episodes.
    """

    init: jax.Array
    reset: jax.Array  # By episode.
    env: jax.Array  # By episode, and then by the step within it.
    agent: jax.Array  # By observation.
    end: jax.Array  # By episode.
    diagnose: jax.Array  # By episode.
    evaluate: jax.Array  # By step.

    @classmethod
    def split(cls, key: jax.Array) -> jax.Array:
        """A run's streams, as one array."""
        return jax.random.split(key, len(cls._fields))

    def for_agent(self, agent: Agent, observation: Count) -> AgentKeys:
        """The keys for that observation, where those that end episodes count too."""
        this, following = (fold_in(self.agent, observation + n) for n in (0, 1))
        if agent.draws_once:
            return AgentKeys(this, this, following)
        return AgentKeys(fold_in(this, 2), fold_in(this, 0), fold_in(following, 1))
