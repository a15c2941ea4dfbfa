"""Sweeps of an environment's parameters, tied settings, drawn features and users' metrics."""

import json

import jax.numpy as jnp
import numpy as np
import optax
import pytest
import xarray as xr
from support import corridor, fork

import tdax
from tdax import Mean, Metric


def test_a_swept_parameter_gives_what_that_environment_gives_alone():
    def length(size=2):
        return corridor(size)

    settings = {"env.size": [3, 5], "alpha": [0.1, 0.5, 0.9]}
    runs = tdax.compare(length, ["td"], seeds=2, episodes=4, settings=settings)
    alone = tdax.compare(corridor(5), ["td:alpha=0.5"], seeds=2, episodes=4)
    np.testing.assert_array_equal(runs.rmse.sel({"env.size": 5, "alpha": 0.5}), alone.rmse)
    assert runs.steps.max(["seed", "episode", "alpha"]).values.tolist() == [[3, 5]]
    # Nobody picks their environment, so each size has a best step.
    assert tdax.best(runs)[["env.size", "alpha", "at_edge"]].values.tolist() == [
        [3, 0.9, "alpha"],
        [5, 0.9, "alpha"],
    ]


def test_parameters_reach_params_constructors_and_gymnasium():
    pole = tdax.make_problem("CartPole-v1", masspole=0.5, length=2).params
    assert (pole.masspole, pole.total_mass, pole.polemass_length) == (0.5, 1.5, 1)
    assert tdax.make_problem("DeepSea-bsuite", size=3).obs_shape == (3, 3)
    lake = tdax.make_problem("gymnasium:FrozenLake-v1", map_name="8x8")
    assert (lake.obs_shape, lake.max_steps) == ((64,), 100)


def test_a_tied_setting_follows_the_other_through_a_grid():
    settings = {"alpha": [0.1, 0.2], "eta": ["0.5*alpha", "4*alpha"]}
    tied = tdax.compare("boyan-chain", ["tdc"], seeds=2, episodes=3, settings=settings)
    agents = ["tdc:alpha=0.2,eta=0.8", "tdc:alpha=0.1,eta=0.5*alpha", tdax.TDC(eta="0.1*alpha")]
    written = tdax.compare("boyan-chain", agents, seeds=2, episodes=3)
    np.testing.assert_array_equal(tied.rmse[0, 1, 1], written.rmse[0])
    np.testing.assert_array_equal(tied.rmse[0, 0, 0], written.rmse[1])
    assert (
        json.loads(written.attrs["settings"])["tdc"]["eta"] == 0.05
    )  # The problem's alpha is 0.5.
    falling = tdax.TDC(alpha=optax.linear_schedule(1, 0, 10), eta="3*alpha").untied().at(5)
    assert (falling.alpha, falling.eta) == (0.5, 1.5)


def draw(rng):
    return rng.integers(2, size=(3, 3)) + np.eye(3)[0]


def with_features(features):
    return tdax.FiniteMDP(fork().transitions, fork().rewards, features, terminal=[2])


@pytest.mark.parametrize("agent", ["tdc", "sarsa"])
def test_each_seed_learns_on_its_own_features(agent):
    mdp, options = with_features(draw), {"episodes": 20, "keep_weights": True}
    runs = tdax.compare(mdp, [agent], seeds=range(3, 9), **options).sel(seed=7)
    assert not np.array_equal(mdp.features_of(7), mdp.features_of(3))
    alone = tdax.compare(
        with_features(draw(np.random.default_rng(7))), [agent], seeds=range(7, 8), **options
    )
    for name in alone:
        np.testing.assert_allclose(runs[name], alone[name].sel(seed=7), 1e-5, 1e-6, err_msg=name)


def test_control_may_draw_a_basis_and_a_changed_draw_trains_again():
    def agent(rare):
        def basis(rng):
            return rng.normal(size=(5, 4)) * (rare if rng.random() < 1e-9 else 1)

        return tdax.Sarsa(features=lambda obs, basis: jnp.cos(basis @ obs), draw=basis)

    def cells(rare):
        return tdax.Study("CartPole-v1", [agent(rare)]).prepare()._plan.cells.item()

    assert cells(2) == cells(2) != cells(3)
    with pytest.raises(tdax.InputError, match="give the run's seed"):
        tdax.greedy_policy("CartPole-v1", agent(2), np.ones(10))
    obs, weights = np.arange(4.0), np.repeat([1, -1], 5)
    for seed in range(3):
        value = np.cos(np.random.default_rng(seed).normal(size=(5, 4)) @ obs).sum()
        assert tdax.greedy_policy("CartPole-v1", agent(2), weights, seed)(obs) == (value < 0)


def test_a_metric_is_recorded_by_step_and_serves_tuning_claims_and_plots(tmp_path, trained):
    # The one weight is 1 - (1 - alpha)^t, so the smallest step keeps it lowest.
    metrics = {"size": Metric(lambda agent, state: agent.weights(state)[0], "lower")}
    options = {"steps": 8, "every": 2, "tune": {"alpha": [0, 0.5, 1]}, "metrics": metrics}
    options["claims"] = [tdax.Claim("", "td:alpha=0.5", ">", "td", Mean("size"))]
    agents = ["td", "td:alpha=0.5"]
    runs = tdax.compare(corridor(1), agents, tune_score=Mean("size"), out=tmp_path, **options)
    np.testing.assert_array_equal(runs["size"][:, 0], [np.zeros(5), 1 - 0.5**runs.step])
    assert runs["size"].dims == ("agent", "seed", "step")
    assert tdax.verdicts(tdax.load(tmp_path)).estimate[0] == pytest.approx(runs["size"][1].mean())
    assert [axes.get_ylabel() for axes in tdax.plot(runs).axes] == ["RMSE", "Size"]
    again = tdax.compare(corridor(1), agents, tune_score=Mean("size"), out=tmp_path, **options)
    xr.testing.assert_identical(again, runs)
    assert trained[2:] == [0, 0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metrics": {"x": Metric(lambda agent, state: 1, "lower")}, "every": None}, "give every"),
        ({"metrics": {"x": lambda agent, state: 1}}, "tdax.Metric"),
        ({"metrics": {"x": Metric(lambda agent, state: jnp.ones(2), "lower")}}, "one number"),
        ({"metrics": {"rmse": Metric(lambda agent, state: 1, "lower")}}, "rename your metric"),
        ({"tune_score": Mean("rmse")}, "give tune"),
    ],
)
def test_a_bad_metric_is_refused_before_training(options, message):
    with pytest.raises(tdax.InputError, match=message):
        tdax.Study("baird", ["td"], **{"every": 5} | options).prepare()
