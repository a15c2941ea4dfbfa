"""The losses of GRL's generator, discriminator and R-RU, as functions of network outputs."""

import chex
import jax
import jax.numpy as jnp
import optax

from tdax.updates.q_learning import Params


def discriminator_loss(real_logits: jax.Array, fake_logits: jax.Array) -> jax.Array:
    """`-E log D(x) - E log(1 - D(G(z)))`, from logits of shape `[n]`."""
    chex.assert_rank([real_logits, fake_logits], 1)
    return jnp.mean(jax.nn.softplus(-real_logits)) + jnp.mean(jax.nn.softplus(fake_logits))


def generator_loss(fake_logits: jax.Array, kl: jax.Array, k: float | jax.Array) -> jax.Array:
    """The non-saturating `-E log D(G(z))`, from logits of shape `[n]`, plus `k` times `kl`."""
    chex.assert_rank([fake_logits, kl, k], [1, 0, 0])
    return jnp.mean(jax.nn.softplus(-fake_logits)) + k * kl


def kl_loss(generated: jax.Array, predicted: jax.Array) -> jax.Array:
    """The mean `KL(P || Q)` between the generator's outcomes and the R-RU's predictions.

    Both are `[n, m + 1]`: the means of `m` unit Gaussians, then the terminal flag's logit.
    """
    chex.assert_rank(generated, 2)
    chex.assert_equal_shape([generated, predicted])
    p, q = generated[:, -1], predicted[:, -1]
    flag = jax.nn.sigmoid(p) * (p - q) - jax.nn.softplus(p) + jax.nn.softplus(q)
    return jnp.mean(optax.l2_loss(generated[:, :-1], predicted[:, :-1]).sum(1) + flag)


def rru_loss(predicted: jax.Array, outcome: jax.Array, flag: jax.Array) -> jax.Array:
    """The negative log likelihood, up to a constant, of `[n, m]` outcomes and `[n]` flags.

    `predicted` is `[n, m + 1]`, as in `kl_loss`.
    """
    n, m = jnp.shape(outcome)
    chex.assert_shape([predicted, flag], [(n, m + 1), (n,)])
    ending = optax.sigmoid_binary_cross_entropy(predicted[:, -1], flag)
    return jnp.mean(optax.l2_loss(predicted[:, :-1], outcome).sum(1) + ending)


def l2_loss(params: Params) -> jax.Array:
    """Half the sum of the squares of all parameters."""
    return 0.5 * optax.tree.norm(params, squared=True)
