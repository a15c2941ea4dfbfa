import gymnasium
import gymnax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnax.wrappers import StickyActionWrapper
from hypothesis import given
from hypothesis import strategies as st
from support import slow

import tdax
from tdax.envs import chains


def random_mdp(seed, **options):
    rng = np.random.default_rng(seed)
    arrays = {
        "transitions": rng.dirichlet(np.ones(4), (4, 2)),
        "rewards": rng.normal(size=(4, 2, 4)),
        "features": rng.normal(size=(4, 2)),
        "target": rng.dirichlet([4, 4], 4),
        "behaviour": rng.dirichlet([4, 4], 4),
        "terminal": [3],
    }
    return tdax.FiniteMDP(**arrays | options)


def test_exact_values_of_the_chains():
    boyan, walk = chains.boyan_chain(), chains.random_walk()
    np.testing.assert_allclose(boyan.values(), -2 * np.arange(13))
    np.testing.assert_allclose(boyan.features @ [-24, -16, -8, 0], boyan.values())
    np.testing.assert_allclose(walk.values()[:10], 1)
    np.testing.assert_allclose(walk.features[3], [0.5] * 4 + [0] * 6)
    np.testing.assert_allclose(
        chains.continuing_chain(True).values(), chains.continuing_chain().values()
    )


@given(st.integers(0, 10**6), st.floats(0, 1))
def test_exact_values_satisfy_the_bellman_equation(seed, gamma):
    mdp = random_mdp(seed, gamma=gamma)
    v = mdp.values()
    backup = np.einsum("sa,sat,sat->s", mdp.target, mdp.transitions, mdp.rewards + gamma * v)
    np.testing.assert_allclose(v, [*backup[:3], 0], atol=1e-9)


def test_sampled_returns_have_the_exact_mean():
    mdp = random_mdp(0, behaviour=None, start=[0.2, 0, 0.8, 0])
    returns = tdax.compare(mdp, ["td"], seeds=1000).episode_return
    assert float(returns.mean()) == pytest.approx(
        mdp.start @ mdp.values(), abs=4 * float(returns.std()) / 316
    )


@pytest.mark.parametrize("name", ["boyan-chain", "random-walk", "continuing-chain"])
def test_the_spread_of_lengths_is_that_of_sampled_episodes(name):
    steps = tdax.compare(name, ["td+average" if "cont" in name else "td"], seeds=200).steps
    spread = tdax.make_problem(name).env.length_spread()
    assert spread == pytest.approx(float(steps.std() / steps.mean()), rel=0.03)


def test_errors_are_the_textbook_ones_and_lstd_zeroes_the_projected_one():
    mdp = random_mdp(1, gamma=0.9)
    runs = tdax.compare(mdp, ["td", "lstd"], seeds=1, episodes=20_000, keep_weights=True).isel(
        seed=0
    )
    X, w = mdp.features[:3], runs.weights[0].values
    moves = np.einsum("sa,sat->st", mdp.behaviour, mdp.transitions)[:3, :3]
    visits = np.linalg.solve(np.eye(3) - moves.T, [1, 0, 0])
    D = np.diag(visits / visits.sum())
    backup = np.einsum(
        "sa,sat,sat->s", mdp.target, mdp.transitions, mdp.rewards + 0.9 * np.append(X @ w, 0)
    )
    gap = X @ np.linalg.solve(X.T @ D @ X, X.T @ D @ (backup[:3] - X @ w))
    assert float(runs.rmspbe[0, -1]) == pytest.approx(np.sqrt(gap @ D @ gap), rel=1e-3)
    assert float(runs.rmse[0, -1]) == pytest.approx(
        np.sqrt(np.mean((X @ w - mdp.values()[:3]) ** 2)), rel=1e-4
    )
    assert runs.rmspbe[1, -1] < 0.02


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"transitions": np.full((4, 2, 4), 0.3)}, r"transitions\[0, 0\] must be probabilities"),
        ({"target": np.tile([1.5, -0.5], (4, 1))}, "the least is -0.5"),
        ({"behaviour": np.tile([1, 0], (4, 1))}, "behaviour policy never does"),
        ({"rewards": np.zeros((4, 3))}, r"rewards must have shape \[4, 2\] or"),
        ({"features": np.ones((3, 2))}, "features must have shape"),
        ({"features": [[1], [1, 2]]}, "rectangular"),
        ({"rewards": np.full((4, 2), np.nan)}, "NaN"),
        ({"terminal": [4]}, "from 0 to 3"),
        ({"start": 3}, "terminal state"),
        ({"gamma": 1.5}, r"\[0, 1\]"),
        ({"terminal": []}, "never ends"),
        ({"transitions": np.eye(4)[[[1, 3], [1, 1], [3, 3], [3, 3]]]}, "from state 1"),
    ],
)
def test_a_bad_mdp_is_refused(options, message):
    with pytest.raises(tdax.InputError, match=message):
        tdax.Study(random_mdp(0, **options), ["td"]).prepare()


@pytest.mark.parametrize(
    ("name", "gym_name", "limit", "last_reward"),
    [
        ("cartpole-atdmc", "CartPole-v1", 200, 1),
        ("cartpole-grl", "CartPole-v1", 500, -100),
        ("mountain-car-atdmc", "MountainCar-v0", 5000, -1),
        ("mountain-car-grl", "MountainCar-v0", 1000, -1),
    ],
)
def test_the_papers_tasks_follow_gymnasium(name, gym_name, limit, last_reward):
    problem, other, key = (
        tdax.make_problem(name),
        gymnasium.make(gym_name).unwrapped,
        jax.random.key(0),
    )
    (obs, state), step, ended = problem.reset(key), jax.jit(problem.step), False
    other.reset(seed=0)
    while not ended:
        other.state = np.array(obs, np.float64)
        action = (problem.num_actions - 1) * int(obs[1] >= 0)
        obs, state, reward, terminated, truncated = step(key, state, action)
        expected, paid, ended, *_ = other.step(action)
        np.testing.assert_allclose(obs, expected, atol=1e-5)
        assert (reward, terminated, truncated) == (last_reward if ended else paid, ended, False)
    assert problem.max_steps == limit


def test_a_gymnax_id_is_unchanged_and_a_wrapper_is_not_bypassed():
    assert tdax.make_problem("MountainCar-v0").params == gymnax.make("MountainCar-v0")[1]
    stuck = tdax.make_problem(StickyActionWrapper(gymnax.make("CartPole-v1")[0], 1.0))
    key = jax.random.key(0)
    assert stuck.step(key, stuck.reset(key)[1], 1).obs[1] < -0.1


@given(st.lists(st.floats(-2, 2, width=32), min_size=3, max_size=3))
def test_tile_coding_follows_its_formula(obs):
    obs = np.round(np.array(obs) * 64) / 64  # Exact in float32.
    x = tdax.tile_code(jnp.asarray(obs), [-1] * 3, [1] * 3, 8, 4)
    position = 4 * np.clip((obs + 1) / 2, 0, 1)
    expected = [
        j * 125 + sum(int(position[i] + j * (2 * i + 1) % 8 / 8) * 5**i for i in range(3))
        for j in range(8)
    ]
    assert (x.index.tolist(), x.size) == (expected, 1000)


QUICK = "Breakout-MinAtar", "FrozenLake-misc", "Catch-bsuite", "Pendulum-v1"


@pytest.mark.parametrize(
    "name", [n if n in QUICK else slow(n) for n in gymnax.registered_envs if "MNIST" not in n]
)
def test_every_gymnax_environment_works_or_is_refused_with_the_reason(name):
    env, params = gymnax.make(name)
    options = {"seeds": 1, "episodes": 2, "max_steps": 20}
    if not isinstance(env.action_space(params), gymnax.environments.spaces.Discrete):
        with pytest.raises(tdax.InputError, match="continuous actions"):
            tdax.compare(name, ["dqn"], **options)
        return
    study = tdax.Study(name, ["dqn:depth=0"], **options).prepare()
    if "MinAtar" not in name or "Breakout" in name:  # The other games take long to compile.
        assert study.run().episode_return.notnull().all()
    try:
        jax.eval_shape(lambda key: tdax.train(name, "sarsa", key, 1), jax.random.key(0))
    except tdax.InputError as error:
        assert "tile coding" in str(error)  # noqa: PT017 (either outcome is right)
