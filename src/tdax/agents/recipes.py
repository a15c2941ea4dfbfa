"""The named network agents, each a choice of parts."""

from typing import Any, Self

import jax
import jax.numpy as jnp

from tdax.agents.exploration import EarlyEpsilonGreedy, EpsilonGreedy
from tdax.agents.gan import GAN
from tdax.agents.generated import GeneratedReplay
from tdax.agents.generator import Generator
from tdax.agents.networks import QNetwork, ScaledQNetwork
from tdax.agents.q_learner import QLearner
from tdax.agents.replay import NStepReplay, Source
from tdax.agents.targets import QTarget
from tdax.core.errors import InputError
from tdax.core.settings import Default, internal, number


class DQN(QLearner):
    """DQN (Mnih et al., 2015): `QNetwork`, `QTarget`, `Replay` and `EpsilonGreedy`."""


class GRL(QLearner):
    """GRL (Chen et al., 2019): DQN with `GeneratedReplay` from a `GAN`."""

    replay: Source = internal(GeneratedReplay(), traced=True)


class FastDQN(QLearner):
    """A DQN that needs far fewer episodes, from known parts.

    They are `ScaledQNetwork`, advantage learning, `NStepReplay` and `EarlyEpsilonGreedy`.

    Attributes:
        anneal: After n steps, `learning_rate` is divided by `sqrt(1 + anneal * n)`.
    """

    q_network: QNetwork = internal(ScaledQNetwork(), traced=True)
    target: QTarget = internal(QTarget(advantage=0.5), traced=True)
    replay: Source = internal(NStepReplay(), traced=True)
    explorer: EpsilonGreedy = internal(EarlyEpsilonGreedy(), traced=True)
    learning_rate: float = Default(6e-3)
    anneal: float = number(0.01)

    def at(self, step: jax.Array | int) -> Self:
        now = super().at(step)
        return now.replace(learning_rate=now.learning_rate / jnp.sqrt(1 + now.anneal * step))


def generated(agent: QLearner, generator: Generator | None = None, **settings: Any) -> QLearner:
    """`agent`, with half of each batch made by `generator`: by default GRL's `GAN`.

    `settings` are those of `GeneratedReplay`, the generator and the agent.
    """
    if not isinstance(agent, QLearner):
        raise InputError(f"generated replay wraps a network agent, not {type(agent).__name__}")
    if not isinstance(generator, Generator | None):
        raise InputError(f"generator must be a tdax.Generator instance, not {generator!r}")
    replay = GeneratedReplay(wrapped=agent.replay, generator=generator or GAN())
    wrapped = agent.replace(replay=replay)
    wrapped.refuse_shared_names()
    return wrapped.set(**settings)
