import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats
from support import corridor, finish, slow

import tdax
from tdax.agents.gan_units import Units

TINY = {"refit_steps": 2, "refit_batch": 4, "gan_width": 8, "depth": 0, "generated": 6}


def toy_dynamics(obs, action):
    return obs + 0.1 * np.sin(2 * obs[:, ::-1]) + 0.2 * (action[:, None] - 0.5)


def toy_data():
    rng = np.random.default_rng(0)
    obs, action = rng.normal([3, -1], [0.5, 1], (2000, 2)), (rng.random(2000) < 0.3).astype(int)
    batch = tdax.Batch(obs, action, -np.ones(2000), toy_dynamics(obs, action), obs[:, 0] > 3.6)
    return jax.tree.map(jnp.asarray, batch)


def test_the_losses_equal_their_definitions():
    rng = np.random.default_rng(0)
    (real, fake), (p, q) = rng.normal(size=(2, 9)), rng.normal(size=(2, 9, 4))
    D, (P, Q), flag = special.expit, special.expit([p[:, -1], q[:, -1]]), rng.random(9) < 0.5
    squares = ((p - q)[:, :-1] ** 2).sum(1) / 2
    for found, expected in [
        (tdax.discriminator_loss(real, fake), -np.log(D(real)) - np.log(1 - D(fake))),
        (tdax.generator_loss(fake, 0.7, 3), -np.log(D(fake)) + 2.1),
        (tdax.kl_loss(p, q), squares + stats.entropy([P, 1 - P], [Q, 1 - Q])),
        (tdax.rru_loss(jnp.asarray(q), p[:, :-1], flag), squares - stats.bernoulli.logpmf(flag, Q)),
        (tdax.l2_loss({"a": p, "b": real}), ((p**2).sum() + real @ real) / 2),
    ]:
        assert found == pytest.approx(np.mean(expected), rel=1e-5)


def test_units_go_both_ways_and_a_constant_column_is_safe():
    data = toy_data()
    units = Units.of(data)
    sample = units.encode(data, 2)
    np.testing.assert_allclose(sample.outcome.std(0), [1, 1, 0], atol=1e-3)
    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), units.decode(sample, (2,)), data
    )


@pytest.mark.parametrize("conditional", [True, slow(False)])
@pytest.mark.optimised
def test_samples_match_the_data_and_the_kl_term_lowers_their_dynamics_error(conditional):
    data, key = toy_data(), jax.random.key(0)

    @jax.jit
    def samples(k):
        gan = tdax.GAN(k=k, refit_steps=2500, conditional=conditional)
        return gan.generate(gan.fit(gan.start(key, (2,), 2), data, key), key, 2000)

    fake, unguided = samples(10.0), samples(0.0)
    with_kl, without = (
        abs(b.next_obs - toy_dynamics(b.obs, b.action)).mean() for b in (fake, unguided)
    )
    assert with_kl < 0.7 * without
    assert (fake.reward == -1).all()
    if conditional:
        for real, made in zip(data.obs.T, fake.obs.T, strict=True):
            assert stats.wasserstein_distance(real, made) < 0.3 * real.std()
        assert fake.action.mean() == pytest.approx(0.3, abs=0.04)
        assert fake.terminated.mean() == pytest.approx(float(data.terminated.mean()), abs=0.03)
        assert np.mean(fake.terminated != (fake.obs[:, 0] > 3.6)) < 0.05


def test_l2_shrinks_both_networks():
    key = jax.random.key(0)

    @jax.jit
    def sizes(l2):
        gan = tdax.GAN(l2=l2, gan_width=8)
        state = gan.fit(gan.start(key, (2,), 2), toy_data(), key)
        return jnp.array(
            [tdax.l2_loss(net.params) for net in (state.generator, state.discriminator)]
        )

    assert (sizes(10.0) < 0.8 * sizes(0.0)).all()


def test_generated_samples_reach_the_update_from_the_start_episode_and_not_before(float64):
    agents = {"dqn": tdax.QLearner(depth=0), "grl": tdax.GRL(**TINY)}
    runs = tdax.compare(
        "cartpole-grl",
        agents,
        seeds=1,
        episodes=4,
        settings={"start_episode": [3, 4]},
        keep_weights=True,
    )
    gap = abs(runs.weights.sel(agent="grl") - runs.weights.sel(agent="dqn")).max("weight").values
    assert gap[0] > 1e-4
    assert gap[1] < 1e-9


class Sevens(tdax.Generator):
    """A user's generator, which replays what it was last fitted on, but pays 7."""

    def start(self, key, obs_shape, actions):
        obs = jnp.zeros((1, *obs_shape))
        return tdax.Batch(obs, jnp.zeros(1, jnp.int32), jnp.zeros(1), obs, jnp.zeros(1, bool))

    def fit(self, state, data, key):
        return data.spread(1)

    def generate(self, state, key, n):
        return jax.tree.map(lambda x: x.repeat(n, 0), state._replace(reward=jnp.array([7.0])))


@pytest.mark.parametrize(("inner", "real"), [slow(tdax.DQN(), {1}), (tdax.FastDQN(), {1, 2, 3})])
def test_a_batch_is_half_a_users_generators_once_there_are_samples(inner, real):
    agent = tdax.generated(inner, Sevens(), depth=0, gamma=1)
    for start_episode, generated in ((2, 0), (1, 16)):
        bound, state = finish(
            agent.set(start_episode=start_episode), tdax.make_problem(corridor(3)), 1
        )
        batch, _ = bound.replay.sample(state.replay, jnp.arange(32, dtype=jnp.uint32), 1)
        assert np.sum(batch.reward == 7) == generated
        assert set(batch.reward.tolist()) - {7} == real


def test_a_users_loss_trains_the_generator():
    class Shrinking(tdax.GAN):
        def generator_loss(self, generator, state, noise):
            return tdax.l2_loss(generator)

    agent = tdax.generated(tdax.QLearner(), Shrinking(gan_rate=0.02), **TINY | {"refit_steps": 200})
    _, state = finish(agent.set(start_episode=1), tdax.make_problem(corridor(3)), 1)
    assert tdax.l2_loss(state.replay.generator.generator.params) < 0.01


@pytest.mark.slow
def test_coprime_periods_give_exact_counts():
    agent = tdax.GRL(**TINY, start_episode=2, refit_period=3, target_period=7, updates=2)
    problem = tdax.make_problem(corridor(5))
    _, state = finish(agent, problem, 9)
    assert state.q.optimizer[0].count == state.target.updates == 9 * 5 * 2
    assert (
        state.replay.generator.generator.optimizer[0].count == 3 * 2
    )  # After episodes 2, 5 and 8.
    assert state.replay.pool.added == 8 * 6
    # Copies come after updates 7, 14, ..., so after 70 the target is fresh and after 90 it is not.
    for state_then, fresh in ((finish(agent, problem, 7)[1], True), (state, False)):
        same = jax.tree.map(np.array_equal, state_then.target.params, state_then.q.params)
        assert all(jax.tree.leaves(same)) == fresh


@pytest.mark.slow
@pytest.mark.parametrize("source", ["rru", "model", "dynamics"])
def test_the_control_sources(source):
    agent = tdax.GRL(
        start_episode=1, source=source, epsilon=1, refit_steps=300, gan_width=32, depth=0
    )
    agent, state = finish(agent, tdax.make_problem("cartpole-grl"), 6)
    report = jax.jit(agent.diagnose)(state, jax.random.key(0))
    assert report["dynamics_error"] < (1e-4 if source == "dynamics" else 0.2)
    made, real = state.replay.pool.spread(50).obs, state.replay.wrapped.spread(5000).obs
    assert (abs(made[:, None] - real).max(2).min(1).max() < 1e-5) == (source != "rru")
