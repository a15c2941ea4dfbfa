"""Suites: each problem as it would be alone, and aggregates against their definitions."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from support import made_up_suite, slow

import tdax
from tdax import Arm, Claim, Mean
from tdax.analysis.choosing import choose
from tdax.analysis.claims import judge

SCORE = Mean("rmse")
ANCHORS = {"p": (50, 0), "q": (100, 20)}


def test_each_problem_of_a_suite_is_as_it_is_alone(call, tmp_path):
    options = "td td:alpha=50 --steps 300 --seeds 4 --set lam=0,0.5"
    assert call(f"compare boyan-chain,random-walk {options} --out both")[0] == 0
    both = tdax.load(tmp_path / "both")
    assert both.rmse.dims == ("agent", "env", "lam", "seed", "episode")
    table = pd.read_csv(tmp_path / "both/aggregate.csv")
    assert table.columns.tolist() == ["agent", "lam", "statistic", "estimate", "low", "high"]
    for env in ("boyan-chain", "random-walk"):
        agents, settings = ["td", "td:alpha=50"], {"lam": [0, 0.5]}
        alone = tdax.compare([env], agents, steps=300, seeds=4, settings=settings)
        assert "env" not in alone.coords
        xr.testing.assert_allclose(
            SCORE(both).sel(env=env, drop=True).variable, SCORE(alone).variable
        )
        own = tdax.summarise(both).query("env == @env").drop(columns="env").reset_index(drop=True)
        pd.testing.assert_frame_equal(own, tdax.summarise(alone))
        pd.testing.assert_frame_equal(tdax.summarise(both.sel(env=env)), own)


@settings(max_examples=6)
@given(st.integers(0, 999), st.integers(2, 7))
def test_the_statistics_follow_their_definitions(seed, seeds):
    errors = np.random.default_rng(seed).integers(1, 12, (2, 2, seeds)) * 10.0
    runs = made_up_suite(errors)
    scores = np.stack([(50 - errors[:, 0]) / 50, (100 - errors[:, 1]) / 80], 1)
    np.testing.assert_allclose(tdax.normalise(runs, SCORE, ANCHORS), scores)
    first, own = scores
    pooled, cut = np.sort(own, None), own.size // 4
    wins = [
        np.mean([(x > y) + (x == y) / 2 for x in a for y in b])
        for a, b in zip(own, first, strict=True)
    ]
    expected = {
        "iqm": pooled[cut : len(pooled) - cut].mean(),
        "mean": pooled.mean(),
        "optimality_gap": 1 - np.minimum(pooled, 1).mean(),
        "probability_of_improvement": np.mean(wins) - 0.5,
    }
    for name, value in expected.items():
        claim = Claim("", "b", ">", "a" if "prob" in name else 0, aggregate=name)
        assert judge([claim], runs, SCORE, ANCHORS).estimate[0] == pytest.approx(value, abs=1e-9)
    profile = tdax.profiles(runs, SCORE, ANCHORS).query("agent == 'b'")
    np.testing.assert_allclose(profile.share, [(pooled > x).mean() for x in profile.threshold])


def test_intervals_are_those_of_drawing_each_problems_seeds_again():
    errors = np.random.default_rng(1).uniform(0, 60, (2, 2, 4)) + [[0], [40]]
    runs = made_up_suite(errors)
    own = tdax.normalise(runs, SCORE, ANCHORS).values[1]
    # Every one of the 4^4 x 4^4 draws.
    draws = own[:, list(itertools.product(range(4), repeat=4))]
    pooled = np.sort(np.concatenate(np.broadcast_arrays(draws[0][:, None], draws[1]), -1))
    table = tdax.aggregate(runs, SCORE, ANCHORS).set_index(["agent", "statistic"]).loc["b"]
    for name, values in {"iqm": pooled[..., 2:6].mean(-1), "mean": pooled.mean(-1)}.items():
        exact = np.quantile(values, [0.025, 0.975])
        np.testing.assert_allclose(table.loc[name, ["low", "high"]], exact, atol=0.02)
    assert table.estimate["iqm"] == pytest.approx(np.sort(own, None)[2:6].mean())
    row = tdax.profiles(runs, SCORE, ANCHORS).query("agent == 'b'").iloc[50]
    shares = np.quantile((pooled > row.threshold).mean(-1), [0.025, 0.975])
    np.testing.assert_allclose([row.low, row.high], shares, atol=0.126)


def test_by_default_the_worst_run_scores_0_the_best_1_and_a_failed_one_0():
    runs = made_up_suite([[[10, 30], [5, 5]], [[np.nan, 50], [5, np.nan]]])
    assert tdax.normalise(runs, SCORE).values.tolist() == [[[1, 0.5], [1, 1]], [[0, 0], [1, 0]]]
    assert tdax.normalise(runs, SCORE, {"p": (30, 10), "q": (9, 1)})[1, 0].values.tolist() == [
        -1,
        -1,
    ]


@pytest.mark.parametrize(
    "statistic", ["iqm", *map(slow, ("mean", "optimality_gap", "probability_of_improvement"))]
)
def test_claims_about_an_aggregate_seldom_err_and_find_a_real_gap(statistic):
    rng = np.random.default_rng(0)
    claim = Claim("", "a", "<" if "gap" in statistic else ">", "b", aggregate=statistic)

    def verdict(gap):
        errors = 5 * rng.lognormal(0, 0.7, (2, 2, 10)) + [[[0]], [[gap]]]
        return judge([claim], made_up_suite(errors), SCORE).verdict[0]

    assert sum(verdict(0) != "inconclusive" for _ in range(30)) <= 2
    assert (verdict(40), verdict(-40)) == ("holds", "fails")


def test_a_claim_may_name_one_problem():
    runs = made_up_suite(np.array([[[1], [9]], [[9], [1]]]) + np.linspace(0, 1, 10))
    claims = [Claim("", Arm("a", {"env": env}), "<", Arm("b", {"env": env})) for env in "pq"]
    assert judge(claims, runs, SCORE).verdict.tolist() == ["holds", "fails"]


def test_one_setting_for_a_suite_goes_by_rank_and_not_by_a_problems_scale():
    # Alpha 1 is nearly the best on both. Alpha 0 has the least mean error, by the scale of p alone.
    by_alpha = [[[[100, 101], [9, 9.1]]], [[[200, 201], [1, 1.1]]], [[[900, 901], [2, 2.1]]]]
    runs = xr.concat(
        list(map(made_up_suite, by_alpha)), "alpha", coords=["fingerprint"], data_vars="all"
    )
    runs = runs.assign_coords(
        alpha=[1, 2, 3], fingerprint=runs.fingerprint + xr.DataArray([0, 9, 99], dims="alpha")
    )
    runs = runs.transpose("agent", "env", ...)
    assert [choice.values for choice in choose(runs, SCORE)] == [{"alpha": 2}]
    each = tdax.best(runs, SCORE, each_problem=True)
    assert each[["env", "alpha", "mean", "at_edge"]].values.tolist() == [
        ["p", 1, 101, "alpha"],
        ["q", 2, 1.1, ""],
    ]


@pytest.mark.parametrize(("each", "expected"), [slow(False, [0.1, 0.1]), (True, [0.5, 0.1])])
def test_a_suite_is_tuned_as_one_or_problem_by_problem(each, expected, recwarn):
    def scaled(size):
        """Each episode multiplies the error by `1 - alpha size^2`."""
        return tdax.FiniteMDP([[[0, 1]], [[0, 1]]], [[1], [0]], [[size], [0]], terminal=[1])

    envs, grid = {"small": scaled(1), "large": scaled(3)}, {"alpha": [0.01, 0.1, 0.5]}
    runs = tdax.compare(envs, ["td"], episodes=9, tune=grid, tune_each=each)
    assert [own["td"]["alpha"] for own in json.loads(runs.attrs["settings"]).values()] == expected
    edges = [str(each.message) for each in recwarn if "edge" in str(each.message)]
    assert edges == ["td is best on small at alpha = 0.5, the edge of its grid; widen it"] * each


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"claims": [Claim("c", "td", "<", 1)]}, "give it aggregate='iqm'"),
        ({"anchors": {"a": (1, 0)}}, "two numbers for b"),
        ({"anchors": {"a": (0, 1), "b": (1, 0)}}, "a worse score and then a better one"),
        ({"anchors": {"aa": (1, 0)}}, "did you mean 'a'"),
    ],
)
def test_a_bad_suite_is_refused_before_training(options, message):
    with pytest.raises(tdax.InputError, match=message):
        tdax.Study({"a": "baird", "b": "baird"}, ["td"], **options).prepare()
