import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import Toy, corridor, finish, fork, slow

import tdax
from tdax.agents.pool import Pool
from tdax.agents.registry import bind

KEY = tdax.seed_key(0)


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
    def rows(n):
        return tdax.Batch(np.stack([n, -n], 1), n, 2 * n, np.stack([3 * n, n], 1), n % 2 == 0)

    pool, added = Pool.empty(7, jax.tree.map(lambda x: jnp.asarray(x[0]), rows(np.arange(1)))), 0
    for count in counts:
        batch = jax.tree.map(jnp.asarray, rows(added + 1 + np.arange(count)))
        pool = pool.extend(batch) if count > 1 else pool.add(jax.tree.map(lambda x: x[0], batch))
        added += count
    obs, n, reward, next_obs, terminated = pool.sample(jnp.arange(50, dtype=jnp.uint32))
    assert set(n.tolist()) == set(range(max(1, added - 6), added + 1))
    np.testing.assert_array_equal(
        [*obs.T, reward, *next_obs.T, terminated], [n, -n, 2 * n, 3 * n, n, n % 2 == 0]
    )


@pytest.mark.parametrize(
    "agent",
    [
        tdax.DQN(warm_up=0, target_period=1),
        slow(tdax.DQN(double=True, target_period=7, warm_up=9)),
        tdax.FastDQN(advantage=0, n_step=1),
        tdax.DQN(
            network=nn.Sequential([nn.Dense(8), nn.tanh, nn.Dense(2)]),
            optimizer=optax.sgd(0.1),
            warm_up=0,
            target_period=1,
        ),
    ],
)
def test_learns_the_optimal_values_of_a_probe(agent):
    agent, state = finish(agent.set(gamma=0.8, epsilon=1), tdax.make_problem(fork()), 1000)
    values = [agent.values(agent.weights(state), jnp.int32(s)) for s in (0, 1)]
    np.testing.assert_allclose(values, [[0.3, 0.8], [1, -1]], atol=0.05)


def test_a_time_limit_is_stored_as_a_step_to_the_true_last_state():
    agent, state = finish(tdax.DQN(depth=0), tdax.make_problem(corridor(5), 3), 2)
    stored = agent.replay.real(state.replay).read(jnp.arange(6))
    assert stored.next_obs.argmax(1).tolist() == [1, 2, 3, 1, 2, 3]
    assert not stored.terminated.any()


def test_n_step_returns_stop_at_episode_ends_and_inputs_are_standardised():
    agent, state = finish(
        tdax.FastDQN(gamma=0.5, pool_size=6, depth=0), tdax.make_problem(corridor(9), 4), 2
    )
    batch, gamma = agent.replay.sample(state.replay, jnp.arange(6, dtype=jnp.uint32), 0.5)
    assert batch.obs.argmax(1).tolist() == [2, 3, 2, 3, 0, 1]
    assert batch.next_obs.argmax(1).tolist() == [4, 4, 4, 4, 3, 4]
    assert batch.reward.tolist() == [1.5, 1, 1.5, 1, 1.75, 1.75]
    assert gamma.tolist() == [0.25, 0.5, 0.25, 0.5, 0.125, 0.125]
    seen = np.eye(10)[1:5]
    np.testing.assert_allclose(state.statistics[:2], [seen.mean(0), seen.var(0)], atol=1e-6)


@pytest.mark.optimised
@pytest.mark.parametrize(
    ("env", "episodes", "most"), [("cartpole-grl", 200, 45), ("mountain-car-grl", 70, 28)]
)
@pytest.mark.slow
def test_dqn_learns_both_tasks_and_fast_dqn_learns_them_sooner(env, episodes, most):
    best = tdax.compare(env, ["dqn"], seeds=6, episodes=episodes).steps.rolling(episode=10).mean()
    if "cartpole" in env:
        assert best.max("episode").median() > 300
    else:
        assert best.min("episode").median() < 200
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
        (tdax.DQN(network=nn.Dense(5)), r"network must hold params, and map \[n, 4\] to \[n, 2\]"),
        (tdax.DQN(optimizer=optax.sgd(0.1), learning_rate=0.5), "already built"),
        (tdax.QLearner(target=tdax.Replay()), "target must be a tdax.QTarget"),
        (tdax.GRL(source="genrator"), "did you mean 'generator'"),
    ],
)
def test_a_bad_network_agent_is_refused(agent, message):
    with pytest.raises(tdax.InputError, match=message):
        tdax.Study("CartPole-v1", [agent]).prepare()


@pytest.mark.parametrize("dtype", [np.uint8, bool])
def test_pools_keep_the_observations_own_type(dtype):
    class Frames(Toy):
        def observe(self, state, *_):
            return jnp.ones((10, 10), dtype)

    bare = {"pool_size": 1000, "depth": 0}
    for agent, pools in ((tdax.FastDQN(**bare), 1), (tdax.GRL(**bare, gan_width=2), 2)):
        agent = bind(agent, tdax.make_problem(Frames()))
        sizes = [
            x.size * x.dtype.itemsize for x in jax.tree.leaves(jax.eval_shape(agent.init, KEY))
        ]
        assert sum(size for size in sizes if size >= 100_000) == pools * 2 * 100_000


def test_a_recipe_takes_its_parts_settings_and_wrapping_keeps_its_defaults():
    fast = tdax.FastDQN(epsilon=0.3, n_step=2)
    assert (fast.explorer.epsilon, fast.replay.n_step, fast.epsilon) == (0.3, 2, 0.3)
    assert tdax.generated(fast).settings().items() >= fast.settings().items()
    assert tdax.generated(tdax.QLearner()).settings() == tdax.GRL().settings()
    with pytest.raises(tdax.InputError, match="did you mean 'epsilon'"):
        tdax.DQN(epsilom=0.1)
    with pytest.raises(tdax.InputError, match="wrap it only once"):
        tdax.generated(tdax.GRL())
    with pytest.raises(tdax.InputError, match="combine parts"):

        class Both(tdax.GRL, tdax.FastDQN):
            pass


def test_a_users_target_rule_and_explorer_are_the_ones_used():
    class Doubled(tdax.QTarget):
        def loss(self, params, target_params, apply, batch, discount):
            batch = batch._replace(reward=2 * batch.reward)
            return super().loss(params, target_params, apply, batch, discount)

    class AlwaysFirst(tdax.EpsilonGreedy):
        def choose(self, values, key):
            return 0

    parts = {"target": Doubled(), "explorer": AlwaysFirst()}
    agent = tdax.QLearner(**parts, depth=0, learning_rate=0.01)
    agent, state = finish(agent, tdax.make_problem(fork()), 600)
    assert state.steps == 600
    assert agent.values(agent.weights(state), 0)[0] == pytest.approx(0.6, abs=0.01)
