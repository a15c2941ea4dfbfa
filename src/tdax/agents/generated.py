"""Generated replay (Chen et al., 2019): a source of batches that wraps another."""

from typing import NamedTuple, Self, cast

import jax
import jax.numpy as jnp

from tdax.agents.gan import GAN
from tdax.agents.gan_units import columns
from tdax.agents.generator import Generator
from tdax.agents.pool import Pool
from tdax.agents.replay import Replay, Source
from tdax.core.agent import Metrics, Step
from tdax.core.errors import InputError, unknown
from tdax.core.flow import PyTree, choose_between, when
from tdax.core.problem import Problem
from tdax.core.settings import internal, number, static
from tdax.updates.q_learning import Batch

SOURCES = ("generator", "rru", "model", "dynamics")
_ROWS_TO_DIAGNOSE = 1000


class GeneratedState(NamedTuple):
    wrapped: PyTree
    generator: PyTree
    pool: Pool[Batch]
    episodes: jax.Array


class GeneratedReplay(Source[GeneratedState]):
    """Batches that are half real and half generated, once generation has begun.

    Attributes:
        start_episode: Generation begins once this many episodes have ended.
        refit_period: Episodes between refits of the generator.
        generated: Transitions added to the generated pool after each episode.
        source: Where they come from. `generator` is the paper's. The controls are `rru`
            (the generator's states and actions, the R-RU's outcomes), `model` (real states,
            random actions, the R-RU's outcomes) and `dynamics` (likewise, true outcomes).
    """

    wrapped: Source = internal(Replay(), traced=True)
    generator: Generator = internal(GAN(), traced=True)
    start_episode: int = number(10)
    refit_period: int = number(1, low=1)
    generated: int = static(500)
    source: str = static("generator")

    def bind(self, problem: Problem) -> Self:
        if problem.masked:
            raise InputError(
                f"generated replay makes no action masks, and {problem.name} has them; "
                "ignore them with the setting env.action_mask=false"
            )
        if self.source not in SOURCES:
            raise unknown("source", self.source, SOURCES)
        if self.source in ("rru", "model") and not isinstance(self.generator, GAN):
            raise InputError(f"source={self.source} needs the R-RU, which only a tdax.GAN has")
        if self.source == "dynamics" and problem.state_of is None:
            raise InputError(
                f"source=dynamics must rebuild states from observations, and cannot on "
                f"{problem.name}; give tdax.Problem a state_of function"
            )
        return self.replace(problem=problem, wrapped=self.wrapped.bind(problem))

    def init(self, key: jax.Array) -> GeneratedState:
        problem, wrapped = self.problem, self.wrapped.init(key)
        generator_key = jax.random.fold_in(key, 1)
        generator = self.generator.start(generator_key, problem.obs_shape, problem.num_actions)
        # A generator makes encoded observations. Where encoding only casts, they are cast back.
        raw = problem.blank_obs()
        only_cast = isinstance(raw, jax.Array) and raw.shape == problem.obs_shape
        obs = raw if only_cast else jnp.zeros(problem.obs_shape)
        row = Batch(obs, jnp.int32(0), jnp.zeros(()), obs, jnp.array(False))
        pool = Pool.empty(self.wrapped.real(wrapped).capacity, row)
        return GeneratedState(wrapped, generator, pool, jnp.int32(0))

    def add(self, state: GeneratedState, step: Step) -> GeneratedState:
        return state._replace(wrapped=self.wrapped.add(state.wrapped, step))

    def real(self, state: GeneratedState) -> Pool[Batch]:
        return self.wrapped.real(state.wrapped)

    def sample(
        self, state: GeneratedState, bits: jax.Array, gamma: float
    ) -> tuple[Batch, jax.Array]:
        real = self.wrapped.sample(state.wrapped, bits, gamma)
        generated = _in_floats(state.pool.sample(bits)), jnp.full(len(bits), gamma)
        from_generated = (jnp.arange(len(bits)) % 2 == 1) & (state.pool.size > 0)
        return jax.vmap(choose_between)(from_generated, generated, real)

    def end_episode(self, state: GeneratedState, key: jax.Array) -> GeneratedState:
        fit_key, make_key, wrapped_key = jax.random.split(key, 3)
        real, generator, episodes = self.real(state), state.generator, state.episodes + 1
        since = episodes - self.start_episode
        if self.source != "dynamics":
            due = (since >= 0) & (since % self.refit_period == 0)
            generator = when(due, lambda old: self.generator.fit(old, real, fit_key), generator)

        def refill(pool: Pool[Batch]) -> Pool[Batch]:
            shape = min(self.generated, pool.capacity), *self.problem.obs_shape
            made = self._make(generator, real, make_key, shape[0])
            made.check(self.problem.num_actions)
            if made.obs.shape != shape:
                raise InputError(
                    f"a generator must give n observations, of shape {list(shape)} in all, "
                    f"not {list(made.obs.shape)}"
                )
            return pool.extend(jax.tree.map(_cast_like, made, pool.columns))

        wrapped = self.wrapped.end_episode(state.wrapped, wrapped_key)
        return GeneratedState(wrapped, generator, when(since >= 0, refill, state.pool), episodes)

    def _make(self, generator: PyTree, real: Pool[Batch], key: jax.Array, n: int) -> Batch:
        first_key, action_key, outcome_key = jax.random.split(key, 3)
        if self.source in ("generator", "rru"):
            batch = self.generator.generate(generator, first_key, n)
        else:
            batch = real.sample(jax.random.bits(first_key, (n,), jnp.uint32))
            actions = jax.random.randint(action_key, (n,), 0, self.problem.num_actions, jnp.int32)
            batch = batch._replace(action=actions)
        if self.source == "generator":
            return batch
        if self.source == "dynamics":
            return self._with_true_outcomes(batch, outcome_key)
        return cast(GAN, self.generator).with_predicted_outcomes(generator, batch, outcome_key)

    def _with_true_outcomes(self, batch: Batch, key: jax.Array) -> Batch:
        assert self.problem.state_of is not None
        states = jax.vmap(self.problem.state_of)(batch.obs)
        keys = jax.random.split(key, len(batch.obs))
        step = jax.vmap(self.problem.step)(keys, states, batch.action)
        next_obs = jax.vmap(self.problem.encode)(step.obs)
        return Batch(batch.obs, batch.action, step.reward, next_obs, step.terminated)

    def diagnose(self, state: GeneratedState, key: jax.Array) -> Metrics:
        """The generator's losses, and how the two pools compare. NaN until generation begins."""
        real = self.real(state).spread(_ROWS_TO_DIAGNOSE)
        fake = _in_floats(state.pool.spread(_ROWS_TO_DIAGNOSE))
        real_table, fake_table = columns(real), columns(fake)
        scale = jnp.where(real_table.std(0) > 0, real_table.std(0), jnp.inf)
        report = self.generator.diagnose(state.generator, real, key) | {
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
            true = self._with_true_outcomes(fake, key)
            error = ((fake_table - columns(true)) / scale)[:, real_table.shape[1] // 2 : -1]
            report["dynamics_error"] = jnp.sqrt(jnp.mean(error**2))
            report["reward_error"] = jnp.mean(abs(fake.reward - true.reward))
            report["terminal_error"] = jnp.mean(fake.terminated != true.terminated)
        report = {name: jnp.where(state.pool.size > 0, x, jnp.nan) for name, x in report.items()}
        return self.wrapped.diagnose(state.wrapped, key) | report


def _in_floats(batch: Batch) -> Batch:
    return batch._replace(obs=batch.obs.astype(float), next_obs=batch.next_obs.astype(float))


def _cast_like(new: jax.Array, column: jax.Array) -> jax.Array:
    """`new` as the nearest values of the column's type."""
    if jnp.issubdtype(new.dtype, jnp.floating) and not jnp.issubdtype(column.dtype, jnp.floating):
        new = new > 0.5 if column.dtype == bool else jnp.round(new)
    return new.astype(column.dtype)
