"""Users' own networks, in linen and nnx, with dropout and batch statistics."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx
from support import slow

import tdax
from tdax.agents.registry import bind


class Flagged(nn.Module):
    actions: int

    @nn.compact
    def __call__(self, x, train):
        x = nn.BatchNorm(use_running_average=not train, momentum=0.9)(x)
        return nn.Dense(self.actions)(nn.Dropout(0.5, deterministic=not train)(x))


class Stateful(nnx.Module):
    def __init__(self, obs_shape, actions, rngs):
        self.norm = nnx.BatchNorm(obs_shape[0], momentum=0.9, rngs=rngs)
        self.drop, self.out = (
            nnx.Dropout(0.5, rngs=rngs),
            nnx.Linear(obs_shape[0], actions, rngs=rngs),
        )

    def __call__(self, x):
        return self.out(self.drop(self.norm(x)))


NETWORKS = {
    "sequential": nn.Sequential([nn.BatchNorm(momentum=0.9), nn.Dropout(0.5), nn.Dense(2)]),
    "flagged": lambda actions: Flagged(actions),
    "nnx": Stateful,
}
OBS = jnp.array([1.0, 2, 3, 4])


@pytest.mark.parametrize("name", NETWORKS)
def test_statistics_and_dropout_act_only_in_training(name):
    method = tdax.QLearner(
        network=NETWORKS[name], optimizer=optax.adamw(0.1, weight_decay=1), batch_size=4
    )
    agent = bind(method, tdax.make_problem("CartPole-v1"))
    state, other = (agent.init(tdax.seed_key(seed)) for seed in (0, 1))
    values = jax.jit(lambda state: agent.values(agent.weights(state), OBS))
    assert not np.allclose(values(state), values(other))
    # Fresh statistics change nothing, so without dropout the network is its last layer.
    kernel = next(x for x in jax.tree.leaves(state.q.params) if x.ndim == 2)
    np.testing.assert_allclose(values(state), OBS @ kernel, 1e-4)

    update = jax.jit(lambda state, obs, n: agent.update(state, step(obs), tdax.seed_key(n))[0])
    after = update(state, OBS, 0)
    mean, variance = jax.tree.leaves(after.batch_statistics)
    np.testing.assert_allclose([mean, variance], [0.1 * OBS, [0.9] * 4], 1e-5)
    # With one row in the pool, a key decides nothing but the dropout.
    biases = {jax.tree.leaves(update(state, OBS, n).q.optimizer)[1].tobytes() for n in range(4)}
    assert len(biases) > 1


def step(obs):
    return tdax.Step(obs, jnp.int32(0), jnp.ones(()), -obs, jnp.array(False), jnp.array(False))


@pytest.mark.parametrize("name", ["nnx", slow("flagged")])
def test_such_a_network_trains_and_its_weights_give_its_policy(name):
    agent = tdax.FastDQN(network=NETWORKS[name], target_period=5, batch_size=8, input_scale=1)
    runs = tdax.compare("CartPole-v1", [agent], seeds=2, steps=100, keep_weights=True)
    assert not runs.diverged.any()
    assert runs.path.item() == "kernel"
    assert tdax.greedy_policy("CartPole-v1", agent, runs.weights[0, 0])(OBS) in (0, 1)


@pytest.mark.parametrize(
    ("network", "message"),
    [
        (lambda: Stateful((4,), 2, nnx.Rngs(0)), "take rngs"),
        (Stateful((4,), 2, nnx.Rngs(0)), "every seed the same weights"),
        (lambda width: None, "asks for 'width'"),
        (nn.Sequential([nn.Dropout(0.5, deterministic=False), nn.Dense(2)]), "an argument train"),
        (nn.Sequential([nn.BatchNorm(False), nn.Dense(2)]), "an argument train"),
    ],
)
def test_a_network_that_would_go_wrong_is_refused(network, message):
    with pytest.raises(tdax.InputError, match=message):
        tdax.Study("CartPole-v1", [tdax.DQN(network=network)]).prepare()
