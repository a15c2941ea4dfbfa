import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import corridor, fork

import tdax
from tdax.agents import bind
from tdax.deep.pool import Pool
from tdax.engine import loop


def finish(agent, problem, episodes):
    agent = bind(agent, problem)
    run = jax.jit(
        lambda: loop.advance(agent, loop.start(agent, tdax.seed_key(0)), episodes, 10**6, episodes)[
            0
        ]
    )
    return agent, run().agent


@pytest.mark.parametrize(("double", "advantage"), [(False, 0), (True, 0), (False, 0.5)])
def test_the_loss_and_its_gradient(double, advantage):
    rng = np.random.default_rng(0)
    w, target, obs, next_obs = rng.normal(size=(4, 8, 8))
    action, reward, terminated = rng.integers(8, size=8), rng.normal(size=8), rng.random(8) < 0.4
    rows, q, later = np.arange(8), obs @ w, next_obs @ target
    chosen = (next_obs @ w if double else later).argmax(1)
    error = reward + 0.9 * ~terminated * later[rows, chosen] - q[rows, action]
    error -= advantage * (q.max(1) - q[rows, action])
    batch = tdax.Batch(obs, action, reward, next_obs, terminated)
    loss, gradient = jax.value_and_grad(tdax.q_loss)(
        w, target, lambda p, x: jnp.dot(x, p, precision="highest"), batch, 0.9, double, advantage
    )
    assert loss == pytest.approx(np.mean(error**2), rel=1e-5)
    np.testing.assert_allclose(
        gradient, -obs.T @ (np.eye(8)[action] * error[:, None]) / 4, atol=1e-4
    )


@given(st.lists(st.sampled_from([1, 3]), min_size=1, max_size=8))
def test_a_pool_gives_only_whole_recent_transitions(counts):
    pool, added = Pool.empty(7, (2,)), 0
    for count in counts:
        n = added + 1 + np.arange(count)
        batch = tdax.Batch(np.stack([n, -n], 1), n, 2 * n, np.stack([3 * n, n], 1), n % 2 == 0)
        pool, added = pool.add(batch).add(batch._replace(reward=0 * n), active=False), added + count
    obs, n, reward, next_obs, terminated = pool.sample(jnp.arange(50, dtype=jnp.uint32))
    assert set(n.tolist()) == set(range(max(1, added - 6), added + 1))
    np.testing.assert_array_equal(
        [*obs.T, reward, *next_obs.T, terminated], [n, -n, 2 * n, 3 * n, n, n % 2 == 0]
    )


@pytest.mark.parametrize(
    "agent",
    [
        tdax.DQN(),
        tdax.DQN(double=True, target_period=7),
        tdax.FastDQN(advantage=0, n_step=1),
        tdax.DQN(
            network=nn.Sequential([nn.Dense(8), nn.tanh, nn.Dense(2)]), optimizer=optax.sgd(0.1)
        ),
    ],
)
def test_learns_the_optimal_values_of_a_probe(agent):
    agent, state = finish(agent.set(gamma=0.8, epsilon=1), tdax.make_problem(fork()), 1000)
    values = [agent.values(agent.weights(state), jnp.int32(s)) for s in (0, 1)]
    np.testing.assert_allclose(values, [[0.3, 0.8], [1, -1]], atol=0.05)


def test_a_time_limit_is_stored_as_a_step_to_the_true_last_state():
    _, state = finish(tdax.DQN(), tdax.make_problem(corridor(5), 3), 2)
    stored = state.pool.read(jnp.arange(6))
    assert stored.next_obs.argmax(1).tolist() == [1, 2, 3, 1, 2, 3]
    assert not stored.terminated.any()


def test_n_step_returns_stop_at_episode_ends_and_inputs_are_standardised():
    agent, state = finish(
        tdax.FastDQN(gamma=0.5, pool_size=6), tdax.make_problem(corridor(9), 4), 2
    )
    batch, gamma = agent.sample(state, jnp.arange(6, dtype=jnp.uint32))
    assert batch.obs.argmax(1).tolist() == [2, 3, 2, 3, 0, 1]
    assert batch.next_obs.argmax(1).tolist() == [4, 4, 4, 4, 3, 4]
    assert batch.reward.tolist() == [1.5, 1, 1.5, 1, 1.75, 1.75]
    assert gamma.tolist() == [0.25, 0.5, 0.25, 0.5, 0.125, 0.125]
    seen = np.eye(10)[1:5]
    np.testing.assert_allclose(state.extra["moments"], [seen.mean(0), seen.var(0)], atol=1e-6)


@pytest.mark.optimised
def test_dqn_learns_both_tasks_and_fast_dqn_learns_them_sooner():
    for env, episodes, most in (("cartpole-grl", 200, 45), ("mountain-car-grl", 70, 28)):
        dqn = tdax.compare(env, ["dqn"], seeds=6, episodes=episodes)
        best = dqn.steps.rolling(episode=10).mean()
        assert (
            best.max("episode").median() > 300
            if "cartpole" in env
            else best.min("episode").median() < 200
        )
        fast = tdax.compare(env, ["fast-dqn"], seeds=6, episodes=most + 10)
        assert tdax.summarise(fast)["mean"][0] < most


def test_a_trained_policy_is_saved_loaded_and_evaluated(tmp_path):
    tdax.compare(
        fork(),
        ["sarsa", "dqn"],
        seeds=1,
        episodes=2000,
        settings={"epsilon": 0.2},
        keep_weights=True,
        out=tmp_path,
    )
    for agent in ("sarsa", "dqn"):
        policy = tdax.greedy_policy(
            fork(), agent, tdax.load(tmp_path).weights.sel(agent=agent, seed=0)
        )
        assert tdax.evaluate(fork(), policy, jax.random.key(0), 3).tolist() == [1, 1, 1]
    with pytest.raises(tdax.InputError, match="weights"):
        tdax.greedy_policy(fork(), "dqn", np.zeros(3))


@pytest.mark.parametrize(
    ("agent", "message"),
    [
        (tdax.DQN(network=nn.Dense(5)), r"network must map \[n, 4\] to \[n, 2\]"),
        (tdax.DQN(optimizer=optax.sgd(0.1), learning_rate=0.5), "already built"),
        (tdax.GRL(source="genrator"), "did you mean 'generator'"),
    ],
)
def test_a_bad_network_agent_is_refused(agent, message):
    with pytest.raises(tdax.InputError, match=message):
        tdax.Study("CartPole-v1", [agent]).prepare()
