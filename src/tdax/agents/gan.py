"""A GAN of transitions, which a learned dynamics unit (the R-RU) keeps consistent."""

import math
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
import optax
from flax import struct

from tdax.agents.gan_units import Sample, Units
from tdax.agents.generator import Generator
from tdax.agents.networks import MLP
from tdax.agents.pool import Pool
from tdax.core.agent import Metrics
from tdax.core.settings import number, static
from tdax.updates import gan_losses as losses
from tdax.updates.descent import Trained
from tdax.updates.q_learning import Batch, Params

_ROWS_FOR_UNITS = 5000
_LOUD = 3.0  # Lifts the conditions above the noise, so that a rare flag is heeded.
_CERTAIN = 15.0  # The logit of a flag that the generator was told.


class GANState(struct.PyTreeNode):
    generator: Trained
    discriminator: Trained
    rru: Trained
    units: Units
    shares: jax.Array  # Of each action in the data, without and with termination: [actions, 2].
    obs_shape: tuple[int, ...] = struct.field(pytree_node=False)
    actions: int = struct.field(pytree_node=False)


class Imagined(NamedTuple):
    """Samples, and the outcomes and flag logits that they were drawn from."""

    sample: Sample
    outputs: jax.Array


class GAN(Generator[GANState]):
    """The generator, discriminator and R-RU of GRL. Usable alone, on logged transitions.

    Attributes:
        k: The weight of the KL term.
        l2: The weight of the L2 penalty on the generator and discriminator.
        gan_rate: Adam's rate for the generator and discriminator.
        rru_rate: Adam's rate for the R-RU.
        conditional: Whether the generator is told the action and the terminal flag, drawn at
            their rates in the data. If not, it draws them by straight-through Gumbel-softmax.
        temperature: Of that Gumbel-softmax.
        refit_steps: Gradient steps in one `fit`.
        refit_batch: Transitions in each of those steps.
        noise_size: The generator's inputs.
        gan_width: Units in each of the two hidden layers of all three networks.
    """

    k: float = number(10.0)
    l2: float = number(1e-5)
    gan_rate: float = number(1e-3)
    rru_rate: float = number(2e-3)
    conditional: bool = static(True)
    temperature: float = number(1.0, low=1e-3)
    refit_steps: int = static(100)
    refit_batch: int = static(64)
    noise_size: int = static(8)
    gan_width: int = static(64)

    def _adam(self, rate: float, b1: float = 0.5) -> optax.GradientTransformation:
        return optax.adam(rate, b1=b1)

    def _apply(self, params: Params, outputs: int, *inputs: jax.Array) -> jax.Array:
        network = MLP(outputs, self.gan_width, leak=0.2)
        return cast(jax.Array, network.apply(params, jnp.concatenate(inputs, 1)))

    def start(self, key: jax.Array, obs_shape: tuple[int, ...], actions: int) -> GANState:
        """Untrained networks, for observations of `obs_shape` and `actions` discrete actions."""
        k = math.prod(obs_shape)
        whole = 2 * k + actions + 2
        told = (actions + 1) * self.conditional
        sizes = (self.noise_size + told, whole - told), (whole, 1), (k + actions, k + 2)
        generator, discriminator, rru = (
            Trained.start(MLP(out, self.gan_width).init(key, jnp.zeros((1, size))), self._adam(0))
            for key, (size, out) in zip(jax.random.split(key, 3), sizes, strict=True)
        )
        units, shares = Units.blank(k), jnp.ones((actions, 2))
        return GANState(generator, discriminator, rru, units, shares, tuple(obs_shape), actions)

    def fit(self, state: GANState, data: Batch | Pool[Batch], key: jax.Array) -> GANState:
        """Standardises on `data`, then takes `refit_steps` steps with each network."""
        if isinstance(data, Batch):
            data.check(state.actions)
        pool = data if isinstance(data, Pool) else Pool.of(data)
        rows = pool.spread(min(pool.capacity, _ROWS_FOR_UNITS))
        units = Units.of(rows)
        kinds = jax.nn.one_hot(2 * rows.action + rows.terminated, 2 * state.actions)
        state = state.replace(units=units, shares=kinds.mean(0).reshape(-1, 2))

        def step(state: GANState, drawn: tuple[jax.Array, jax.Array]) -> tuple[GANState, None]:
            bits, noise = drawn
            real, adam = units.encode(pool.sample(bits), state.actions), self._adam(self.gan_rate)
            rru = state.rru.descend(
                lambda p: self.rru_loss(p, real), self._adam(self.rru_rate, b1=0.9)
            )
            fake = self.imagine(state, state.generator.params, noise).sample
            discriminator = state.discriminator.descend(
                lambda p: self.discriminator_loss(p, real, fake), adam
            )
            state = state.replace(rru=rru, discriminator=discriminator)
            generator = state.generator.descend(
                lambda p: self.generator_loss(p, state, noise), adam
            )
            return state.replace(generator=generator), None

        shape, (real_key, noise_key) = (self.refit_steps, self.refit_batch), jax.random.split(key)
        drawn = jax.random.bits(real_key, shape, jnp.uint32), self.noise(state, noise_key, *shape)
        return jax.lax.scan(step, state, drawn)[0]

    def rru_loss(self, rru: Params, real: Sample) -> jax.Array:
        """The loss of the R-RU's parameters, on standardised samples."""
        return losses.rru_loss(self.predict(rru, real), real.outcome, real.flag[:, 0])

    def discriminator_loss(self, discriminator: Params, real: Sample, fake: Sample) -> jax.Array:
        """The loss of the discriminator's parameters, on standardised samples."""
        logits = self._judge(discriminator, real), self._judge(discriminator, fake)
        return losses.discriminator_loss(*logits) + self.l2 * losses.l2_loss(discriminator)

    def generator_loss(self, generator: Params, state: GANState, noise: jax.Array) -> jax.Array:
        """The loss of the generator's parameters, on the samples that it makes from `noise`."""
        fake, outputs = self.imagine(state, generator, noise)
        kl = losses.kl_loss(outputs, self.predict(state.rru.params, fake))
        loss = losses.generator_loss(self._judge(state.discriminator.params, fake), kl, self.k)
        return loss + self.l2 * losses.l2_loss(generator)

    def _judge(self, discriminator: Params, sample: Sample) -> jax.Array:
        return self._apply(discriminator, 1, *sample)[:, 0]

    def predict(self, rru: Params, sample: Sample) -> jax.Array:
        """The R-RU's outcomes and flag logits for the states and actions of `sample`."""
        return self._apply(rru, sample.state.shape[1] + 2, sample.state, sample.action)

    def noise(self, state: GANState, key: jax.Array, *shape: int) -> jax.Array:
        """Uniform numbers for `imagine`: the generator's input, and then those for its choices."""
        size = self.noise_size + (1 if self.conditional else state.actions + 2)
        return jax.random.uniform(key, (math.prod(shape) * size,), minval=1e-30).reshape(*shape, -1)

    def imagine(self, state: GANState, params: Params, uniform: jax.Array) -> Imagined:
        """The samples of the generator `params`, in standardised units and with gradients."""
        k, actions = math.prod(state.obs_shape), state.actions
        noise, choice = jnp.split(uniform, [self.noise_size], 1)
        noise = (noise - 0.5) * math.sqrt(12)  # Unit variance.
        if self.conditional:
            edges = jnp.cumsum(state.shares.ravel())
            kind = jnp.sum(choice * edges[-1] > edges, 1)
            action, flag = jax.nn.one_hot(kind // 2, actions), (kind % 2)[:, None].astype(float)
            table = self._apply(params, 2 * k + 1, noise, _LOUD * action, _LOUD * flag)
            ending = _CERTAIN * (2 * flag - 1)
        else:
            outputs = self._apply(params, actions + 2 * k + 2, noise)
            logits, table, ending = jnp.split(outputs, [actions, actions + 2 * k + 1], 1)
            gumbel = -jnp.log(-jnp.log(choice))
            action = self._one_hot(logits + gumbel[:, 2:])
            flag = self._one_hot(jnp.pad(ending, ((0, 0), (0, 1))) + gumbel[:, :2])[:, :1]
        table = table * (state.units.std > 0)  # The discriminator would spot any other constant.
        sample = Sample(table[:, :k], action, table[:, k:], flag)
        return Imagined(sample, jnp.concatenate([sample.outcome, ending], 1))

    def _one_hot(self, noisy_logits: jax.Array) -> jax.Array:
        """Straight-through Gumbel-softmax: a hard choice, with the gradient of a soft one."""
        soft = jax.nn.softmax(noisy_logits / self.temperature)
        hard = jax.nn.one_hot(noisy_logits.argmax(1), soft.shape[1], dtype=soft.dtype)
        return hard + (soft - jax.lax.stop_gradient(soft))

    def generate(self, state: GANState, key: jax.Array, n: int) -> Batch:
        """`n` generated transitions, in the environment's own units."""
        sample = self.imagine(state, state.generator.params, self.noise(state, key, n)).sample
        return state.units.decode(sample, state.obs_shape)

    def with_predicted_outcomes(self, state: GANState, batch: Batch, key: jax.Array) -> Batch:
        """The states and actions of `batch`, with the outcomes that the R-RU expects."""
        sample = state.units.encode(batch, state.actions)
        predicted = self.predict(state.rru.params, sample)
        outcome, ending = predicted[:, :-1], predicted[:, -1:]
        flag = jax.random.bernoulli(key, jax.nn.sigmoid(ending))
        return state.units.decode(sample._replace(outcome=outcome, flag=flag), state.obs_shape)

    def diagnose(self, state: GANState, real: Batch, key: jax.Array) -> Metrics:
        sample = state.units.encode(real, state.actions)
        noise = self.noise(state, key, len(real.obs))
        fake, outputs = self.imagine(state, state.generator.params, noise)
        return {
            "rru_loss": self.rru_loss(state.rru.params, sample),
            "discriminator_loss": self.discriminator_loss(state.discriminator.params, sample, fake),
            "generator_loss": self.generator_loss(state.generator.params, state, noise),
            "kl": losses.kl_loss(outputs, self.predict(state.rru.params, fake)),
        }
