"""A baseline: DQN as it is usually written in flax, to be vmapped over keys."""

from functools import partial

import flax.linen as nn
import gymnax
import jax
import jax.numpy as jnp
import optax

CAPACITY, BATCH, GAMMA, EPSILON = 5000, 32, 0.99, 0.1
optimizer = optax.adam(1e-3)


class Convolutional(nn.Module):
    actions: int
    layer_norm: bool = False

    @nn.compact
    def __call__(self, x):
        def activate(x):
            return nn.relu(nn.LayerNorm()(x) if self.layer_norm else x)

        x = activate(nn.Conv(16, (3, 3), padding="VALID")(x))
        return nn.Dense(self.actions)(activate(nn.Dense(128)(x.reshape(*x.shape[:-3], -1))))


def loss(params, network, batch):
    obs, action, reward, next_obs, terminated = batch
    later = jax.lax.stop_gradient(network.apply(params, next_obs).max(1))
    taken = jnp.take_along_axis(network.apply(params, obs), action[:, None], 1)[:, 0]
    return jnp.mean((reward + GAMMA * (1 - terminated) * later - taken) ** 2)


def step(env, env_params, network, carry, inputs):
    params, optimizer_state, pool, obs, state = carry
    time, key = inputs
    explore_key, action_key, env_key, sample_key = jax.random.split(key, 4)
    action = jnp.where(
        jax.random.uniform(explore_key) < EPSILON,
        jax.random.randint(action_key, (), 0, env.num_actions),
        network.apply(params, obs).argmax(),
    )
    next_obs, state, reward, terminated, _, info = env.step(env_key, state, action, env_params)
    row = obs, action, reward, info["final_observation"], terminated
    pool = jax.tree.map(lambda column, value: column.at[time % CAPACITY].set(value), pool, row)
    rows = jax.random.randint(sample_key, (BATCH,), 0, jnp.minimum(time + 1, CAPACITY))
    gradient = jax.grad(loss)(params, network, jax.tree.map(lambda column: column[rows], pool))
    change, optimizer_state = optimizer.update(gradient, optimizer_state)
    return (optax.apply_updates(params, change), optimizer_state, pool, next_obs, state), None


def run(key, steps, name="CartPole-v1"):
    env, env_params = gymnax.make(name)
    network = nn.Sequential([nn.Dense(64), nn.relu, nn.Dense(64), nn.relu, nn.Dense(2)])
    network = Convolutional(env.num_actions) if "MinAtar" in name else network
    init_key, reset_key, loop_key = jax.random.split(key, 3)
    obs, state = env.reset(reset_key, env_params)
    params = network.init(init_key, obs)
    row = obs, jnp.int32(0), jnp.float32(0), obs, jnp.bool(False)
    pool = jax.tree.map(lambda value: jnp.zeros((CAPACITY, *value.shape), value.dtype), row)
    first = params, optimizer.init(params), pool, obs, state
    one = partial(step, env, env_params, network)
    return jax.lax.scan(one, first, (jnp.arange(steps), jax.random.split(loop_key, steps)))[0][0]
