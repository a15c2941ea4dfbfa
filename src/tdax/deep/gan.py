"""A GAN of transitions, which a learned dynamics unit (the R-RU) keeps consistent."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import struct

from tdax.deep import losses
from tdax.deep.dqn import Params, Trained
from tdax.deep.networks import MLP
from tdax.deep.pool import Batch, Pool
from tdax.deep.samples import Sample, Units
from tdax.settings import Settings, number, static

_ROWS_FOR_UNITS = 5000


@struct.dataclass
class GANState:
    generator: Trained
    discriminator: Trained
    rru: Trained
    units: Units
    obs_shape: tuple[int, ...] = struct.field(pytree_node=False)
    actions: int = struct.field(pytree_node=False)


class Generated(NamedTuple):
    """Samples, and the outcomes and flag logits that they were drawn from."""

    sample: Sample
    outputs: jax.Array


class GAN(Settings):
    """The generator, discriminator and R-RU of GRL. Usable alone, on logged transitions.

    Attributes:
        k: The weight of the KL term.
        l2: The weight of the L2 penalty on the generator and discriminator.
        gan_rate: Adam's rate for the generator and discriminator.
        rru_rate: Adam's rate for the R-RU.
        temperature: Of the Gumbel-softmax that draws actions and terminal flags.
        refit_steps: Gradient steps in one `fit`.
        refit_batch: Transitions in each of those steps.
        noise_size: The generator's inputs.
        gan_width: Units in each of the two hidden layers of all three networks.
    """

    k: float = number(1.0)
    l2: float = number(1e-5)
    gan_rate: float = number(1e-3)
    rru_rate: float = number(2e-3)
    temperature: float = number(1.0, low=1e-3)
    refit_steps: int = static(100)
    refit_batch: int = static(64)
    noise_size: int = static(8)
    gan_width: int = static(64)

    def _adam(self, rate: Any, b1: float = 0.5) -> optax.GradientTransformation:
        return optax.adam(rate, b1=b1)

    def _apply(self, params: Params, outputs: int, *inputs: jax.Array) -> jax.Array:
        return MLP(outputs, self.gan_width).apply(params, jnp.concatenate(inputs, 1))

    def start(self, key: jax.Array, obs_shape: tuple[int, ...], actions: int) -> GANState:
        """Untrained networks, for observations of `obs_shape` and `actions` discrete actions."""
        k = math.prod(obs_shape)
        whole = 2 * k + actions + 2
        sizes = (self.noise_size, whole), (whole, 1), (k + actions, k + 2)
        generator, discriminator, rru = (
            Trained.start(MLP(out, self.gan_width).init(key, jnp.zeros((1, size))), self._adam(0))
            for key, (size, out) in zip(jax.random.split(key, 3), sizes, strict=True)
        )
        units = Units(*jnp.zeros((4, 2 * k + 1)))
        return GANState(generator, discriminator, rru, units, tuple(obs_shape), actions)

    def fit(self, state: GANState, data: Batch | Pool, key: jax.Array) -> GANState:
        """Standardises on `data`, then takes `refit_steps` steps with each network."""
        pool = data if isinstance(data, Pool) else Pool.of(data)
        units = Units.of(pool.spread(min(len(pool.rows), _ROWS_FOR_UNITS)))

        def step(state: GANState, key: jax.Array) -> tuple[GANState, None]:
            real_key, fake_key = jax.random.split(key)
            batch = pool.sample(jax.random.bits(real_key, (self.refit_batch,), jnp.uint32))
            real, adam = units.encode(batch, state.actions), self._adam(self.gan_rate)
            for name, optimizer in (
                ("rru", self._adam(self.rru_rate, b1=0.9)),
                ("discriminator", adam),
                ("generator", adam),
            ):
                state = self._descend(name, optimizer, state, real, fake_key)
            return state, None

        keys = jax.random.split(key, self.refit_steps)
        return jax.lax.scan(step, state.replace(units=units), keys)[0]

    def _descend(self, name: str, optimizer: Any, state: GANState, real: Sample, key: Any) -> Any:
        network: Trained = getattr(state, name)

        def loss(params: Params) -> jax.Array:
            trial = state.replace(**{name: network._replace(params=params)})
            return getattr(self, f"{name}_loss")(trial, real, key)

        return state.replace(**{name: network.descend(loss, optimizer)})

    def rru_loss(self, state: GANState, real: Sample, key: jax.Array) -> jax.Array:
        return losses.rru_loss(self.predict(state, real), real.outcome, real.flag[:, 0])

    def discriminator_loss(self, state: GANState, real: Sample, key: jax.Array) -> jax.Array:
        fake = self.imagine(state, key, len(real.state)).sample
        loss = losses.discriminator_loss(self._judge(state, real), self._judge(state, fake))
        return loss + self.l2 * losses.l2_loss(state.discriminator.params)

    def generator_loss(self, state: GANState, real: Sample, key: jax.Array) -> jax.Array:
        fake, outputs = self.imagine(state, key, len(real.state))
        kl = losses.kl_loss(outputs, self.predict(state, fake))
        loss = losses.generator_loss(self._judge(state, fake), kl, self.k)
        return loss + self.l2 * losses.l2_loss(state.generator.params)

    def _judge(self, state: GANState, sample: Sample) -> jax.Array:
        return self._apply(state.discriminator.params, 1, *sample)[:, 0]

    def predict(self, state: GANState, sample: Sample) -> jax.Array:
        """The R-RU's outcomes and flag logits for the states and actions of `sample`."""
        return self._apply(state.rru.params, sample.state.shape[1] + 2, sample.state, sample.action)

    def imagine(self, state: GANState, key: jax.Array, n: int) -> Generated:
        """`n` samples in standardised units, through which gradients flow."""
        k, actions = math.prod(state.obs_shape), state.actions
        noise_key, gumbel_key = jax.random.split(key)
        noise = jax.random.normal(noise_key, (n, self.noise_size))
        gumbel = jax.random.gumbel(gumbel_key, (n, actions + 2))
        outputs = self._apply(state.generator.params, 2 * k + actions + 2, noise)
        logits, table, ending = jnp.split(outputs, [actions, actions + 2 * k + 1], 1)
        table = table * (state.units.std > 0)  # The discriminator would spot any other constant.
        action = self._one_hot(logits + gumbel[:, 2:])
        flag = self._one_hot(jnp.pad(ending, ((0, 0), (0, 1))) + gumbel[:, :2])[:, :1]
        sample = Sample(table[:, :k], action, table[:, k:], flag)
        return Generated(sample, jnp.concatenate([sample.outcome, ending], 1))

    def _one_hot(self, noisy_logits: jax.Array) -> jax.Array:
        """Straight-through Gumbel-softmax: a hard choice, with the gradient of a soft one."""
        soft = jax.nn.softmax(noisy_logits / self.temperature)
        hard = jax.nn.one_hot(noisy_logits.argmax(1), soft.shape[1], dtype=soft.dtype)
        return hard + (soft - jax.lax.stop_gradient(soft))

    def generate(self, state: GANState, key: jax.Array, n: int) -> Batch:
        """`n` generated transitions, in the environment's own units."""
        return state.units.decode(self.imagine(state, key, n).sample, state.obs_shape)
