"""Records by step, areas, greedy evaluation, continuing tasks and a user's own agent."""

import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr
from support import Tabular, Toy, corridor, fork, slow

import tdax
from tdax.analysis.curves import curve
from tdax.envs import chains

TDRC = "tdrc:alpha=0.0078125,eta=0.0078125"


def tdrc_on_baird(seeds, steps, alpha=2.0**-7, gamma=0.99):
    """The RMSPBE before each step, `[seeds, steps]`, from a NumPy loop with its own luck."""
    X, rng = chains.baird().features, np.random.default_rng(0)
    A, inverse = X.T @ (X - gamma * X[6]) / 7, np.linalg.pinv(X.T @ X / 7)
    w, h = np.tile([1.0, 1, 1, 1, 1, 1, 10, 1], (seeds, 1)), np.zeros((seeds, 8))
    state, errors = rng.integers(7, size=seeds), []
    for _ in range(steps):
        errors.append(np.sqrt(np.sum((w @ A.T) @ inverse * (w @ A.T), 1)))
        following = rng.integers(7, size=seeds)  # Only the solid action leads to state 6.
        x, later, rho = X[state], X[following], 7.0 * (following == 6)[:, None]
        delta, guess = np.sum(w * (gamma * later - x), 1)[:, None], np.sum(h * x, 1)[:, None]
        w = w + alpha * rho * (delta * x - gamma * guess * later)
        h, state = h + alpha * ((rho * delta - guess) * x - h), following
    return np.transpose(errors)


@pytest.mark.optimised
def test_an_area_is_the_mean_over_every_step_with_or_without_records():
    expected, score = tdrc_on_baird(2000, 4000), tdax.Mean("rmspbe")
    plain, recorded = (
        tdax.compare("baird", [TDRC], seeds=1000, steps=4000, every=every) for every in (None, 40)
    )
    assert float(score(plain).mean()) == pytest.approx(expected.mean(), rel=0.02)
    xr.testing.assert_equal(*(score(runs).reset_coords(drop=True) for runs in (plain, recorded)))
    assert "step" not in plain.dims
    assert recorded.step.values.tolist() == list(range(0, 4001, 40))
    found = recorded.rmspbe_by_step.mean("seed")[0]
    np.testing.assert_allclose(found[:10], expected.mean(0)[:400:40], rtol=0.06)


@pytest.mark.parametrize(("first", "last"), [(1, 100), (1, 10), (31, 50), (91, 100)])
def test_a_span_of_the_area_is_exact_at_records(first, last):
    fine, coarse = (
        tdax.compare("random-walk", ["td"], seeds=3, steps=1000, every=every) for every in (1, 100)
    )
    expected = fine.rmse_by_step[..., 10 * (first - 1) : 10 * last].mean("step")
    np.testing.assert_allclose(tdax.Mean("rmse", first, last)(coarse), expected, rtol=1e-5)


def test_errors_weigh_the_states_as_the_problem_says():
    shares = np.array([3, 0, 1, 0]) / 4
    successors = np.minimum(np.arange(4) + 1, 3)[:, None]
    mdp = tdax.FiniteMDP(np.eye(4)[successors], np.ones((4, 1)), terminal=[3], weighting=4 * shares)
    first = tdax.compare(mdp, ["td"], seeds=1, steps=1, every=1).isel(step=0)
    assert first.rmse_by_step.item() == pytest.approx(np.sqrt(shares @ [9, 4, 1, 0]))
    assert first.rmspbe_by_step.item() == pytest.approx(1)  # Each Bellman error is the reward.
    with pytest.raises(tdax.InputError, match="weighting must"):
        tdax.FiniteMDP(np.ones((1, 1, 1)), [[1]], weighting=[0])


@pytest.mark.parametrize(
    ("env", "agents"),
    [
        ("continuing-chain", ["etd", "sarsa"]),
        slow("continuing-chain", ["true-online-td", "fast-dqn:depth=0"]),
        slow("continuing-chain-cut", ["td", "sarsa"]),
    ],
)
def test_the_window_of_a_continuing_task_changes_only_the_corrections_horizon(env, agents):
    options = {"seeds": 2, "steps": 300, "settings": {"lam": 0.9}, "keep_weights": True}
    short, long = (
        tdax.compare(env, [*agents, "td+atdmc"], max_steps=n, **options) for n in (7, 99)
    )
    np.testing.assert_allclose(short.weights[:-1], long.weights[:-1], atol=1e-5)
    assert abs(short.weights[-1] - long.weights[-1]).max() > 1e-3


@pytest.mark.parametrize("length", [{"steps": 20_050}, {"episodes": 2000}])
def test_control_on_a_continuing_task_reports_its_reward_rate(length):
    # A random walk enters each of the ring's ten states equally often, and one pays 1.
    runs = tdax.compare("continuing-chain-cut", ["sarsa:epsilon=1"], seeds=20, **length)
    summary = tdax.summarise(runs)
    assert summary.score[0].startswith("mean reward rate")
    assert summary["mean"][0] == pytest.approx(0.1, abs=0.005)
    paid = runs.episode_return.sum("episode") + runs.unfinished_return.fillna(0)
    taken = runs.steps.sum("episode") + runs.unfinished_steps
    np.testing.assert_allclose(tdax.Mean("reward_rate")(runs), paid / taken, rtol=1e-5)


@pytest.mark.optimised
@pytest.mark.parametrize("lanes", [None, slow(3)])
def test_evaluation_is_greedy_and_changes_no_training(lanes, tmp_path):
    options = {"seeds": 4, "steps": 400, "keep_weights": True, "lanes": lanes}
    agents = {"sarsa": "sarsa:epsilon=0.3", "own": Tabular()}
    plain = tdax.compare(fork(), agents, **options)
    runs = tdax.compare(fork(), agents, every=100, evaluate=400, out=tmp_path, **options)
    for name in plain:
        np.testing.assert_array_equal(plain[name], runs[name], name)
    assert runs.greedy_return.dims == ("agent", "seed", "step")
    # At first all values tie, so half the episodes pay 0.3 and the rest 1 or -1.
    np.testing.assert_allclose(runs.greedy_return[..., 0].mean("seed"), 0.15, atol=0.06)
    assert (runs.greedy_return[..., -1] == 1).any("seed").all()
    assert (runs.episode_return_by_step[..., -1] < 1).all()
    late = tdax.Mean("greedy_return", first=51)(runs)
    np.testing.assert_allclose(late, runs.greedy_return[..., 3:].mean("step"), rtol=1e-6)


@pytest.mark.optimised
def test_a_curve_by_step_starts_at_zero_and_counts_a_diverged_run():
    runs = tdax.compare(
        "baird", [TDRC.replace("alpha=0.0078125", "alpha=1"), TDRC], steps=4000, every=40, seeds=3
    )
    assert runs.diverged.values.tolist() == [[True] * 3, [False] * 3]
    assert runs.rmse_by_step[0, :, -1].isnull().all()
    assert (curve(runs, "rmse_by_step")[0, :, -1] >= runs.value_bound).all()
    x, y = tdax.plot(runs).axes[0].lines[1].get_data()
    mdp = chains.baird()
    assert (x[0], y[0]) == (
        0,
        pytest.approx(np.sqrt(np.mean((mdp.features @ mdp.initial_weights) ** 2))),
    )


def test_records_by_step_under_a_budget_of_episodes_end_with_each_run():
    runs = tdax.compare("random-walk", ["td"], episodes=3, every=50)
    expected = runs.steps.sum("episode") // 50 + 1
    xr.testing.assert_equal(runs.rmse_by_step.count("step"), expected.astype(int))
    assert runs.sizes["step"] == expected.max()


def test_a_long_stream_keeps_only_its_records():
    runs = tdax.compare(
        "continuing-chain", ["td"], seeds=1, steps=10**6, max_steps=10**7, every=10**5
    )
    assert runs.nbytes < 2000
    assert runs.unfinished_steps == 10**6


class Minimal(tdax.Agent):
    def init(self, key):
        return jnp.zeros(2), 0

    def act(self, state, obs, key):
        return state, 0

    def update(self, state, step, key):
        return state, {}


@pytest.mark.parametrize(
    ("method", "function", "message"),
    [
        ("init", tdax.Agent.init, "needs init"),
        ("act", lambda self, s, obs, key: 0, "act must return a pair"),
        ("act", lambda self, s, obs, key: (s, 0.5), "one whole number"),
        ("act", lambda self, s, obs, key: (s, jnp.zeros(1, int)), "one whole number"),
        ("update", lambda self, s, step, key: s, "a state like init's"),
        ("update", lambda self, s, step, key: ((s[0], s[1] + 0.5), {}), r"turns state\[1\]"),
        ("update", lambda self, s, step, key: (s, None), "as a dict"),
        ("update", lambda self, s, step, key: (s, {"loss": s[0]}), "take a mean"),
        ("update", lambda self, s, step, key: (s, {"steps": 1}), "cannot call a metric 'steps'"),
        ("measure", lambda self, s: {"a/b": 1}, "cannot call a metric"),
        ("end_episode", lambda self, s, key: (s[0][:1], s[1]), r"end_episode turns state\[0\]"),
        ("values", tdax.Agent.values, "needs values"),
        ("values", lambda self, w, obs: w[0], r"values must give shape \[1\]"),
    ],
)
def test_an_agent_that_breaks_the_interface_is_told_how(method, function, message):
    agent = type("Mine", (Minimal,), {method: function})()
    with pytest.raises(tdax.InputError, match=message):
        tdax.Study(corridor(2), [agent], every=5, evaluate=1).prepare()


def test_an_action_out_of_range_is_not_played_in_silence():
    wild = type("Wild", (Minimal,), {"act": lambda self, s, obs, key: (s, 1)})
    runs = tdax.compare(Toy(), [Minimal(), wild()], seeds=1, episodes=1)
    assert runs.diverged.values.ravel().tolist() == [False, True]
