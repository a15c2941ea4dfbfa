"""GRL (Chen et al., 2019): DQN that also replays transitions from a GAN."""

from typing import Self

import jax
import jax.numpy as jnp

from tdax.agent import Report
from tdax.deep import losses
from tdax.deep.dqn import DQN, DQNState
from tdax.deep.gan import GAN, GANState
from tdax.deep.pool import Batch, Pool
from tdax.deep.samples import columns
from tdax.envs.problem import Problem
from tdax.errors import InputError, unknown
from tdax.lanes import keep, when
from tdax.settings import number, static

SOURCES = ("generator", "rru", "model", "dynamics")


class GRL(GAN, DQN):
    """DQN whose minibatches are half real and half generated, once generation has begun.

    Attributes:
        start_episode: Generation begins once this many episodes have ended.
        refit_period: Episodes between refits of the GAN and the R-RU.
        generated: Transitions added to the generated pool after each episode.
        source: Where they come from. `generator` is the paper's. The controls are `rru`
            (the generator's states and actions, the R-RU's outcomes), `model` (real states,
            random actions, the R-RU's outcomes) and `dynamics` (likewise, true outcomes).
    """

    start_episode: int = number(10)
    refit_period: int = number(1, low=1)
    generated: int = static(500)
    source: str = static("generator")

    def bind(self, problem: Problem) -> Self:
        if self.source not in SOURCES:
            raise unknown("source", self.source, SOURCES)
        if self.source == "dynamics" and problem.state_of is None:
            raise InputError(
                f"source=dynamics must rebuild states from observations, and cannot on "
                f"{problem.name}; give tdax.Problem a state_of function"
            )
        return super().bind(problem)

    def init(self, key: jax.Array) -> DQNState:
        state, shape = super().init(key), self.problem.obs_shape  # The same Q-network as DQN's.
        gan = self.start(jax.random.fold_in(key, 1), shape, self.problem.num_actions)
        extra = {"gan": gan, "generated": Pool.empty(self.pool_size, shape)}
        return state._replace(extra=state.extra | extra)

    def sample(self, state: DQNState, bits: jax.Array) -> tuple[Batch, jax.Array]:
        real, pool = super().sample(state, bits), state.extra["generated"]
        from_generated = (jnp.arange(len(bits)) % 2 == 1) & (pool.size > 0)
        generated = pool.sample(bits), jnp.full(len(bits), self.gamma)
        return jax.vmap(keep)(from_generated, generated, real)

    def end(self, state: DQNState, episodes: jax.Array, key: jax.Array) -> tuple[DQNState, Report]:
        fit_key, make_key = jax.random.split(key)
        since, gan = episodes - self.start_episode, state.extra["gan"]
        if self.source != "dynamics":
            due = (since >= 0) & (since % self.refit_period == 0)
            gan = when(due, lambda gan: self.fit(gan, state.pool, fit_key), gan)
        count = min(self.generated, self.pool_size)
        pool = when(
            since >= 0,
            lambda pool: pool.add(self._make(gan, state.pool, make_key, count)),
            state.extra["generated"],
        )
        return state._replace(extra=state.extra | {"gan": gan, "generated": pool}), {}

    def _make(self, gan: GANState, real: Pool, key: jax.Array, n: int) -> Batch:
        first_key, action_key, outcome_key = jax.random.split(key, 3)
        if self.source in ("generator", "rru"):
            batch = self.generate(gan, first_key, n)
        else:
            batch = real.sample(jax.random.bits(first_key, (n,), jnp.uint32))
            actions = jax.random.randint(action_key, (n,), 0, gan.actions, jnp.int32)
            batch = batch._replace(action=actions)
        if self.source == "generator":
            return batch
        if self.source == "dynamics":
            return self._true_outcomes(batch, outcome_key)
        sample = gan.units.encode(batch, gan.actions)
        predicted = self.predict(gan.rru.params, sample)
        outcome, ending = predicted[:, :-1], predicted[:, -1:]
        flag = jax.random.bernoulli(outcome_key, jax.nn.sigmoid(ending))
        return gan.units.decode(sample._replace(outcome=outcome, flag=flag), gan.obs_shape)

    def _true_outcomes(self, batch: Batch, key: jax.Array) -> Batch:
        assert self.problem.state_of is not None
        keys, states = (
            jax.random.split(key, len(batch.obs)),
            jax.vmap(self.problem.state_of)(batch.obs),
        )
        step = jax.vmap(self.problem.step)(keys, states, batch.action)
        next_obs = jax.vmap(self.problem.encode)(step.obs)
        return Batch(batch.obs, batch.action, step.reward, next_obs, step.terminated)

    def diagnose(self, state: DQNState, key: jax.Array) -> Report:
        """The losses, and how the two pools compare. NaN until generation begins."""
        gan, pool = state.extra["gan"], state.extra["generated"]
        real, fake = state.pool.spread(1000), pool.spread(1000)
        sample = gan.units.encode(real, gan.actions)
        noise = self.noise(gan, key, 1000)
        imagined, outputs = self.imagine(gan, gan.generator.params, noise)
        real_table, fake_table = columns(real), columns(fake)
        scale = jnp.where(real_table.std(0) > 0, real_table.std(0), jnp.inf)
        report = {
            "rru_loss": self.rru_loss(gan.rru.params, sample),
            "discriminator_loss": self.discriminator_loss(
                gan.discriminator.params, sample, imagined
            ),
            "generator_loss": self.generator_loss(gan.generator.params, gan, noise),
            "kl": losses.kl_loss(outputs, self.predict(gan.rru.params, imagined)),
            "real_mean": real_table.mean(0),
            "real_std": real_table.std(0),
            "generated_mean": fake_table.mean(0),
            "generated_std": fake_table.std(0),
            # The Wasserstein distance between the marginals, in deviations, over the columns.
            "marginal_distance": jnp.mean(abs(real_table.sort(0) - fake_table.sort(0)) / scale),
            "real_terminal_rate": real.terminated.mean(),
            "generated_terminal_rate": fake.terminated.mean(),
        }
        if self.problem.state_of is not None:
            true = self._true_outcomes(fake, key)
            k = real_table.shape[1] // 2
            error = (fake_table - columns(true)) / scale
            report["dynamics_error"] = jnp.sqrt(jnp.mean(error[:, k:-1] ** 2))
            report["reward_error"] = jnp.mean(abs(fake.reward - true.reward))
            report["terminal_error"] = jnp.mean(fake.terminated != true.terminated)
        measured = {
            name: jnp.where(pool.size > 0, value, jnp.nan) for name, value in report.items()
        }
        return super().diagnose(state, key) | measured
