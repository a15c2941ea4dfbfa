"""Whole runs against the values of separate float64 implementations, and against exact ones."""

import numpy as np
import pytest
from support import slow

import tdax
from tdax.analysis.report import Analysis
from tdax.envs.chains import continuing_chain

pytestmark = pytest.mark.optimised

# Plain and accelerated, at episodes 1, 10 and 100, and the mean of all.
BOYAN = {
    "td": [[12.258, 0.975, 0.780, 1.207], [9.472, 0.888, 0.891, 1.082]],
    "gtd": [[14.611, 13.385, 6.033, 9.646], [11.382, 1.415, 0.612, 1.056]],
    "gtd2": [[14.617, 11.042, 0.454, 3.831], [11.388, 0.878, 0.673, 1.034]],
    "tdc": [[12.509, 8.910, 0.827, 3.859], [9.653, 1.502, 0.810, 1.139]],
}
# Plain, equation 24 and default: the mean of all episodes, and episode 100.
WALK = {
    "td": [[0.237, 0.015], [0.145, 0.109], [0.103, 0.017]],
    "tdc": [[0.758, 0.618], [0.186, 0.172], [0.131, 0.021]],
    "htd": [[0.344, 0.131], [0.147, 0.133], [0.117, 0.019]],
    "etd": [[0.0126, 0.0001], [0.0374, 0.030], [0.0112, 0.0001]],
}


def means(runs):
    return tdax.summarise(runs)["mean"].values


@pytest.mark.parametrize("name", [slow("td"), slow("gtd"), "gtd2", slow("tdc")])
def test_boyan_chain(name):
    rmse = tdax.compare("boyan-chain", [name, f"{name}+atdmc"], seeds=10_000).rmse.mean("seed")
    np.testing.assert_allclose(
        rmse.sel(episode=[1, 10, 100]), np.array(BOYAN[name])[:, :3], atol=0.04
    )
    np.testing.assert_allclose(rmse.mean("episode"), np.array(BOYAN[name])[:, 3], atol=0.006)


@pytest.mark.parametrize("name", [slow("td"), "tdc", slow("htd"), slow("etd")])
def test_random_walk(name):
    agents = [name, f"{name}+eq24", f"{name}+atdmc"]
    rmse = tdax.compare("random-walk", agents, seeds=1000).rmse.mean("seed")
    found = np.stack([rmse.mean("episode"), rmse.sel(episode=100)], 1)
    np.testing.assert_allclose(found, WALK[name], atol=0.003)


@pytest.mark.parametrize(
    ("env", "alphas", "expected", "tolerance"),
    [
        (
            "mountain-car-atdmc",
            np.array([0.2, 0.8, 1.4, 2]) / 8,
            [296, 192, 186, 222, 251, 187, 183, 221],
            0.025,
        ),
        slow(
            "cartpole-atdmc",
            np.array([0.1, 0.2, 0.4, 0.8]) / 16,
            [426, 249, 172, 140, 340, 225, 167, 139],
            0.15,
        ),
    ],
)
def test_control(env, alphas, expected, tolerance):
    seeds = 200 if env.startswith("mountain") else 80
    runs = tdax.compare(env, ["sarsa", "sarsa+atdmc"], seeds=seeds, settings={"alpha": alphas})
    # The largest step is at the edge of stability, where a rare run diverges.
    assert runs.diverged.mean() < 0.002
    scores = Analysis.of(runs).score(runs).where(~runs.diverged).mean("seed")
    np.testing.assert_allclose(scores.values.ravel(), expected, rtol=tolerance)


@pytest.mark.parametrize(
    ("env", "agent", "settings", "bound"),
    [
        slow("boyan-chain", "gtd", {}, 0.5),
        ("random-walk", "tdc", {}, 0.05),
        ("mountain-car-atdmc", "sarsa", {"alpha": 0.1}, 180),
        slow("cartpole-atdmc", "sarsa", {"alpha": 0.0125}, 150),
    ],
)
def test_auto_is_well_below_atdmc(env, agent, settings, bound):
    assert means(tdax.compare(env, [f"{agent}+auto"], seeds=40, settings=settings)) < bound


@pytest.mark.parametrize("sound", [["tdrc"], slow(["gtd", "gtd2", "tdc"])])
def test_on_bairds_counterexample_td_diverges_and_gradient_methods_do_not(sound):
    runs = tdax.compare("baird", ["td", *sound], episodes=200, lanes=10)
    assert runs.diverged.mean("seed").values.tolist() == [1] + [0] * len(sound)
    assert runs.rmspbe[1:, :, -1].median("seed").max() < 0.5


@pytest.mark.parametrize("env", ["continuing-chain", slow("continuing-chain-cut")])
def test_the_correction_alone_finds_a_continuing_tasks_discounted_values(env):
    runs = tdax.compare(env, ["td+atdmc:alpha=0"], seeds=100, steps=20_000, keep_weights=True)
    np.testing.assert_allclose(runs.weights.mean("seed")[0], continuing_chain().values(), atol=0.03)


@pytest.mark.parametrize("agent", ["td+average", "td+atdmc+average"])
@pytest.mark.slow
def test_average_reward_finds_the_differential_values_and_the_rate(agent):
    options = {"seeds": 20, "episodes": 1000, "keep_weights": True, "diagnostics": True}
    options["settings"] = {"alpha": 0.04, "decay": 2e-4, "rate_step": 1e-4}
    runs = tdax.compare("continuing-chain", [agent], **options).mean("seed").isel(agent=0)
    values, rate = continuing_chain().differential_values()
    np.testing.assert_allclose(runs.weights - runs.weights.mean(), values, atol=0.02)
    assert rate == pytest.approx(0.1)
    assert float(runs.reward_rate[-1]) == pytest.approx(rate, abs=0.005)
