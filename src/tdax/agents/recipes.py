"""The named network agents, each a choice of parts."""

from typing import Any, Self

import jax
import jax.numpy as jnp
import optax

from tdax.agents.exploration import EarlyEpsilonGreedy, EpsilonGreedy, FallingEpsilonGreedy
from tdax.agents.gan import GAN
from tdax.agents.generated import GeneratedReplay
from tdax.agents.generator import Generator
from tdax.agents.networks import QNetwork, ScaledQNetwork
from tdax.agents.q_learner import QLearner
from tdax.agents.replay import NStepReplay, Source
from tdax.agents.targets import QTarget
from tdax.core.errors import InputError
from tdax.core.problem import Problem
from tdax.core.settings import Default, internal, number, static

_GRL_PROBLEMS = "cartpole-grl", "mountain-car-grl"
# Young and Tian (2019), but for an update at every fourth step, as in Mnih et al. (2015).
_ON_GRIDS = {
    "pool_size": 100_000, "warm_up": 5000, "update_period": 4, "target_period": 250,
    "explore_steps": 100_000, "learning_rate": Default(2.5e-4), "huber": 1,
}  # fmt: skip
_ELSEWHERE = {
    "pool_size": 100_000, "warm_up": 1000, "target_period": 250, "explore_steps": 10_000,
    "epsilon": 0.05,
}  # fmt: skip
# A grid's wide layer needs a small rate and much decay to generalise, and varied steps.
_FAST_ON_GRIDS = {
    "learning_rate": Default(1e-3), "anneal": 6e-4, "weight_decay": 0.6, "slow_down": 1,
    "early_epsilon": 0.9, "early_steps": 30_000, "n_step": 5,
}  # fmt: skip


class DQN(QLearner):
    """DQN (Mnih et al., 2015), with a warm-up, a target network and a falling epsilon.

    On the two problems of GRL's paper it has none of these, as in that paper.
    """

    explorer: EpsilonGreedy = internal(FallingEpsilonGreedy(), traced=True)

    def bind(self, problem: Problem) -> Self:
        defaults = (
            {} if problem.name in _GRL_PROBLEMS else _ON_GRIDS if problem.is_grid else _ELSEWHERE
        )
        own = self.falling_over(defaults.get("explore_steps", 0)).with_defaults(defaults)
        return super(DQN, own).bind(problem)


class GRL(QLearner):
    """GRL (Chen et al., 2019): that paper's DQN, with `GeneratedReplay` from a `GAN`."""

    replay: Source = internal(GeneratedReplay(), traced=True)


class FastDQN(QLearner):
    """A DQN that needs far fewer episodes, from known parts.

    They are `ScaledQNetwork`, advantage learning, `NStepReplay`, `EarlyEpsilonGreedy` and AdamW.

    Attributes:
        anneal: After n updates, `learning_rate` is divided by `sqrt(1 + anneal * n)`.
        slow_down: Steps after which the period of updates grows by one, up to `update_period`.
        weight_decay: AdamW's.
    """

    q_network: QNetwork = internal(ScaledQNetwork(), traced=True)
    target: QTarget = internal(QTarget(advantage=0.5), traced=True)
    replay: Source = internal(NStepReplay(), traced=True)
    explorer: EpsilonGreedy = internal(EarlyEpsilonGreedy(), traced=True)
    learning_rate: float = Default(6e-3)
    anneal: float = number(Default(0.01))
    slow_down: float = number(Default(5000), low=1)
    weight_decay: float = number(Default(0.1))
    batch_size: int = static(64)
    updates: int = static(2)

    def bind(self, problem: Problem) -> Self:
        own = self.with_defaults(_FAST_ON_GRIDS if problem.is_grid else {})
        defaults = {"pool_size": 250_000, "update_period": 16}
        return super(FastDQN, own.with_defaults(defaults)).bind(problem)

    def period_at(self, steps: jax.Array) -> jax.Array:
        period = jnp.minimum(1 + steps // self.slow_down, super().period_at(steps))
        return period.astype(steps.dtype)

    def after(self, updates: jax.Array) -> Self:
        return self.replace(learning_rate=self.learning_rate / jnp.sqrt(1 + self.anneal * updates))

    def default_optimizer(self, rate: float) -> optax.GradientTransformation:
        return optax.adamw(rate, weight_decay=self.weight_decay)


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
