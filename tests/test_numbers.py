"""Numbers that would be wrong without a word: divergence, long sums, settings and shapes."""

from types import SimpleNamespace

import flax.linen as nn
import gymnax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnax.wrappers import FlattenObservationWrapper, LogWrapper, StickyActionWrapper
from gymnax.wrappers.purerl import GymnaxWrapper
from support import Toy, fork, slow

import tdax
from tdax.agents.registry import bind
from tdax.envs import chains


def once(env, agent="sarsa", **options):
    return tdax.compare(env, [agent], **{"seeds": 1, "episodes": 1} | options)


def test_any_sampler_takes_the_steps_key():
    runs = once(Toy(lambda t, key: jax.random.poisson(key, 3.0)), seeds=400)
    assert float(runs.episode_return.mean()) == pytest.approx(15, abs=0.6)
    assert float(runs.episode_return.var()) == pytest.approx(15, abs=3.5)


@pytest.mark.optimised
def test_a_long_return_does_not_drift():
    env = Toy(lambda t, key: 0.1, steps=10**7)
    assert once(env).episode_return.item() == pytest.approx(1e6, rel=1e-7)
    shorter = tdax.evaluate(Toy(lambda t, key: 0.1, steps=10**5), lambda _: 0, tdax.seed_key(0), 1)
    assert shorter.item() == pytest.approx(1e4, rel=1e-7)


@pytest.mark.parametrize("scale", [slow(1e-12), 20_000, slow(1e15)])
def test_divergence_does_not_depend_on_the_scale_of_rewards(scale):
    options = {"episodes": 40, "settings": {"alpha": [0.5, 5], "gamma": 0.5}}
    runs = once(Toy(lambda t, key: scale, steps=200), **options)
    assert runs.diverged.values.ravel().tolist() == [False, True]
    mdp = chains.boyan_chain()
    options["settings"] = {"alpha": [0.5, 4]}
    plain = once("boyan-chain", "td", **options)
    mdp.rewards = mdp.rewards * scale**2
    scaled = once(mdp, "td", **options)
    assert scaled.diverged.values.ravel().tolist() == [False, True]
    np.testing.assert_allclose(scaled.rmse[0, 0] / scale**2, plain.rmse[0, 0], rtol=1e-3)


def test_values_that_are_large_from_the_start_are_not_divergence():
    ring = tdax.FiniteMDP(np.ones((1, 1, 1)), [[1]], gamma=1 - 1e-7)
    optimistic = tdax.FiniteMDP(np.ones((1, 1, 1)), [[1]], gamma=0.5, initial_weights=[1e8])
    assert not once(ring, "td").diverged
    assert not tdax.compare(optimistic, ["td", "sarsa"], seeds=1, episodes=1).diverged.any()


@pytest.mark.parametrize("mask", [-1e9, slow(-np.inf)])
def test_a_value_that_masks_an_action_is_not_divergence(mask):
    masked = nn.Sequential([nn.Dense(2), lambda q: q.at[:, 1].set(mask)])
    runs = once(fork(), tdax.QLearner(network=masked, epsilon=0), episodes=3)
    np.testing.assert_allclose(runs.episode_return, 0.3)


@pytest.mark.parametrize("lanes", [None, slow(2)])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_last_reward_that_is_no_number_is_flagged(bad, lanes):
    runs = once(Toy(lambda t, key: jnp.where(t == 4, bad, 1)), "sarsa:alpha=0", lanes=lanes)
    assert runs.diverged
    assert runs.episode_return.isnull()


@pytest.mark.parametrize("when", [0, slow(3), 5])
def test_nan_in_an_observation_is_flagged_though_tiles_hide_it(when):
    class Blind(Toy):
        def observe(self, state, *_):
            return jnp.where(state.time == when, jnp.nan, jnp.zeros(1))

    assert once(Blind(), tdax.Sarsa(bounds=([0], [1]))).diverged


def test_nan_in_the_weights_after_the_last_step_is_flagged():
    class Spoiled(tdax.Sarsa):
        def end_episode(self, s, next_x):
            return s | {"w": s["w"] * jnp.nan}

    assert once(Toy(), Spoiled()).diverged
    assert tdax.train(Toy(), Spoiled(), tdax.seed_key(0), 1)["diverged"]


def test_decay_divides_step_sizes_and_nothing_else():
    class Own(tdax.TD):
        beta: float = 0.9
        eta: float = 0.8

    class Listed(Own):
        step_sizes = ("alpha", "eta")

    def after_one_step(learner):
        return [learner.set(alpha=1, decay=1).at(1).settings()[n] for n in ("alpha", "eta", "beta")]

    assert after_one_step(Own()) == [0.5, 0.8, 0.9]
    assert after_one_step(Listed()) == [0.5, 0.4, 0.9]
    assert after_one_step(tdax.average(tdax.atdmc(tdax.GTD(eta=4), beta=6))) == [0.5, 2, 3]


def test_control_starts_from_the_initial_weights_and_networks_take_the_discount():
    successors = np.array([[1, 1], [1, 1]])
    mdp = tdax.FiniteMDP(
        np.eye(2)[successors], np.zeros((2, 2)), terminal=[1], initial_weights=[3, 4], gamma=0.5
    )
    assert once(mdp, "sarsa:alpha=0", keep_weights=True).weights.values.tolist() == [[[3, 4] * 2]]
    with pytest.raises(tdax.InputError, match="initial_weights"):
        once(mdp, tdax.Sarsa(features=lambda obs: jnp.ones(2)))
    assert bind(tdax.DQN(), tdax.make_problem(mdp)).gamma == 0.5


def test_tdrcs_eta_follows_alpha():
    agents = ["tdrc:alpha=0.125", "tdrc:alpha=0.125,eta=0.125", "tdrc:alpha=0.125,eta=0.01"]
    tied, same, other = tdax.compare("random-walk", agents, seeds=1, episodes=9).rmse.values
    np.testing.assert_allclose(tied, same, rtol=1e-6)
    assert not np.allclose(tied, other)


def batch(**changes):
    obs = np.ones((4, 2))
    return tdax.Batch(obs, np.zeros(4, int), np.ones(4), obs, np.zeros(4, bool))._replace(**changes)


def q_loss(batch, gamma=0.9):
    return tdax.q_loss(jnp.eye(2), jnp.eye(2), lambda w, obs: obs @ w, batch, gamma)


@pytest.mark.parametrize(
    "wrong",
    [
        lambda column: tdax.rru_loss(jnp.ones((4, 3)), jnp.ones((4, 2)), column),
        lambda column: tdax.rru_loss(jnp.ones((4, 3)), column, jnp.ones(4)),
        lambda column: tdax.generator_loss(jnp.ones(4), column, 1),
        lambda column: tdax.discriminator_loss(column, jnp.ones(4)),
        lambda column: q_loss(batch(), gamma=column),
        lambda column: q_loss(batch(reward=column)),
        lambda column: q_loss(batch(next_obs=np.ones((1, 2)))),
        lambda column: q_loss(batch(action=np.array([0, 1, 2, 0]))),
        lambda column: q_loss(batch(action=np.array([0, -1, 0, 0]))),
        lambda column: tdax.GAN().fit(SimpleNamespace(actions=1), batch(action=np.ones(4)), None),
        lambda column: tdax.dot(jnp.ones(4), column),
        lambda column: tdax.add(jnp.ones(4), 1, jnp.ones(1)),
        lambda column: tdax.tile_code(jnp.ones(1), [0, 0], [1, 1], 2, 2),
        lambda column: tdax.learn(
            tdax.TD(), tdax.Transition(column, np.ones(4), column, column), np.ones(4)
        ),
    ],
)
def test_a_shape_or_action_that_would_pass_in_silence_is_refused(wrong):
    with pytest.raises((AssertionError, tdax.InputError)):
        wrong(jnp.ones((4, 1)))


def test_a_traced_action_out_of_range_gives_nan():
    assert np.isnan(jax.jit(q_loss)(batch(action=np.array([0, 1, 2, 0]))))


def test_generated_transitions_stay_in_the_datas_range_and_bits_stay_bits():
    rng, key, gan = (
        np.random.default_rng(0),
        jax.random.key(0),
        tdax.GAN(refit_steps=2),
    )
    obs, next_obs = np.stack([rng.random((2, 99)), rng.random((2, 99)) < 0.5], 2)
    data = tdax.Batch(obs, np.zeros(99, int), rng.normal(size=99), next_obs, np.zeros(99, bool))
    made = jax.jit(lambda: gan.generate(gan.fit(gan.start(key, (2,), 1), data, key), key, 2000))()
    for real, fake in ((obs, made.obs), (next_obs, made.next_obs)):
        assert np.float32(real[:, 0].min()) <= fake[:, 0].min() < fake[:, 0].max() <= 1
        assert set(fake[:, 1].tolist()) == {0, 1}


def test_lstd_is_right_or_refused():
    assert once("baird", "lstd:ridge=5e-5", episodes=30).rmse.values.ravel()[-1] < 1e-3
    with pytest.raises(tdax.InputError, match=r"at least 5\.2e-05"):
        once("baird", "lstd:ridge=1e-6")
    x = np.full((3, 2), 1000.0)
    logged, ended = tdax.Transition(x, np.ones(3), 0 * x), np.ones(3)
    with pytest.raises(tdax.InputError, match="rounding ruins"):
        tdax.learn(tdax.LSTD(), logged, ended)
    assert np.isnan(jax.jit(tdax.learn)(tdax.LSTD(), logged, ended)["w"]).all()


@pytest.mark.parametrize(
    "wrap",
    [
        slow(GymnaxWrapper),
        lambda env: LogWrapper(FlattenObservationWrapper(StickyActionWrapper(env, 0.1))),
    ],
)
def test_a_wrapper_changes_no_direction_or_default(wrap):
    env = gymnax.make("CartPole-v1")[0]
    assert tdax.make_problem(wrap(env)).linear_defaults == tdax.make_problem(env).linear_defaults
    runs = once(wrap(env), "sarsa:alpha=50", episodes=20)
    assert tdax.summarise(runs, tdax.Mean("steps"))["mean"][0] == 0
