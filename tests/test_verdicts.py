"""Failure never wins, and a verdict needs evidence."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from support import Toy, made_up, slow

import tdax
from tdax import Claim, Convergence, Divergence, Fluctuation, Mean, Memory
from tdax.analysis.choosing import choose
from tdax.analysis.claims import judge
from tdax.analysis.statistics import Limits, estimate, holm

SCORES = [
    Mean("steps"),
    Mean("steps", first=3, power=2),
    Mean("steps", last=2, better="higher"),
    Mean("episode_return"),
    Mean("episode_return", last=2),
    Mean("episode_return", power=2, better="lower"),
    Mean("rmse"),
    Mean("rmse", last=1, power=2),
    Mean("own", better="higher"),
    Mean("own", better="lower"),
    Fluctuation("episode_return"),
    Fluctuation("rmse"),
    *(Convergence(2, low=60, cost=cost) for cost in ("episodes", "steps", "seconds")),
    *(Convergence(2, high=40, cost=cost) for cost in ("episodes", "steps", "seconds")),
    Memory(),
]


@st.composite
def results(draw):
    """Two agents, three settings and four seeds, of which some diverge or finish no episode."""
    rng, by_steps = np.random.default_rng(draw(st.integers(0, 2**32))), draw(st.booleans())
    shape = 2, 3, 4
    steps = rng.integers(1, rng.integers(2, 101, (2, 3, 1, 1)), (*shape, 5)).astype(float)
    diverged = rng.random(shape) < draw(st.sampled_from([0, 0.3, 0.9]))
    played = np.where(diverged, rng.integers(0, 6, shape), 5)
    if by_steps:
        played = np.minimum(played, rng.integers(0, 9, shape))
    steps[np.arange(5) >= played[..., None]] = np.nan
    runs = made_up(steps, draw(st.booleans()), step_budget=500 * by_steps, episode_limit=5)
    runs.diverged[:] = diverged
    for name, mean in (("episode_return", draw(st.sampled_from([-9, 0, 9]))), ("own", 0)):
        runs[name] = 0 * runs.steps + rng.normal(mean, 3, steps.shape)
    return runs.assign(
        seconds=runs.steps * rng.random((2, 3, 1, 1)),
        unfinished_return=runs.diverged * 0 + rng.normal(0, 20, shape),
        state_bytes=(("agent", "alpha"), rng.integers(1, 9999, (2, 3))),
    )


@settings(max_examples=60)
@given(results(), st.sampled_from(SCORES))
def test_a_failed_run_ranks_no_better_than_any_other_and_always_counts(runs, score):
    failed = (runs.diverged | runs.steps.isnull().all("episode")).values
    if isinstance(score, Convergence):
        means = runs.steps.rolling(episode=2).mean()
        failed |= ~((means >= score.low) & (means <= score.high)).any("episode").values
    scores = score(runs).values
    loss = -scores if score.higher_is_better(runs) else scores
    assert np.isfinite(scores).all()
    assert (loss[failed] >= loss.max() - 1e-9 * abs(loss.max())).all()

    table = tdax.summarise(runs, score)
    np.testing.assert_allclose(table["mean"], scores.mean(-1).ravel())
    slack = 1e-9 * abs(scores).max()
    assert (table.low <= table["mean"] + slack).all()
    assert (table["mean"] <= table.high + slack).all()
    tuned = [choice.values["alpha"] for choice in choose(runs, score)]
    np.testing.assert_allclose(loss.mean(-1)[[0, 1], tuned], loss.mean(-1).min(1))
    best, first_half = tdax.best(runs, score), loss[..., :2].mean(-1)
    np.testing.assert_allclose(first_half[[0, 1], best.alpha], first_half.min(1))
    np.testing.assert_allclose(best["mean"], scores[[0, 1], best.alpha, 2:].mean(-1))


def test_failing_fast_is_not_converging():
    score = Convergence(100, low=195, cost="steps")
    claims = [Claim("", "sarsa:alpha=0", "<", other, score) for other in ("sarsa", 100_000)]
    agents = ["sarsa:alpha=0", "sarsa"]
    runs = tdax.compare("cartpole-atdmc", agents, seeds=20, episodes=500, claims=claims)
    assert runs.steps.sum("episode")[0].max() < runs.steps.sum("episode")[1].min()
    assert tdax.verdicts(runs).estimate[0] > 0
    assert "holds" not in tdax.verdicts(runs).verdict.tolist()


def test_a_factor_does_not_let_a_censored_run_win():
    runs = made_up([np.full((99, 4), 90), np.tile([90, 9, 9, 9], (99, 1))])
    claims = [Claim("", "a", "<", "b", factor=2), Claim("", "a", ">", "b")]
    assert judge(claims, runs, Convergence(2, high=9)).verdict.tolist() == ["inconclusive", "holds"]


def test_runs_that_finish_no_episode_are_scored():
    options = {"steps": 1100, "seeds": 40, "settings": {"alpha": [0.004, 0.012, 0.1]}}
    runs = tdax.compare("mountain-car-atdmc", ["sarsa"], **options)
    table, finished = tdax.summarise(runs), runs.steps.notnull().any("episode").sum("seed")[0]
    assert (table.no_episode == 40 - finished).all()
    assert (table.no_episode[0], table["mean"][0]) == (40, -1100)
    assert table["mean"][0] <= table["mean"][1] < -1080 < table["mean"][2]


def test_no_spread_is_not_certainty():
    claims = [
        Claim("", "td", "<", 0.001, Divergence()),
        Claim("", "td:alpha=50", "~", "td:alpha=80", margin=0.1),
        Claim("", "td:alpha=50", "~", "td:alpha=80", margin=1e9),
    ]
    runs = tdax.compare("boyan-chain", ["td", "td:alpha=50", "td:alpha=80"], seeds=5, claims=claims)
    table = tdax.verdicts(runs)
    assert (table.verdict == "inconclusive").all()
    assert table.seeds_needed.isna().tolist() == [False, True, True]
    assert table.high[0] == pytest.approx(1 - 0.025 ** (1 / 5) - 0.001)
    assert tdax.summarise(runs, Mean("rmse", power=2))["mean"][1] == runs.value_bound**2


def test_a_score_without_a_known_direction_must_be_given_one():
    for score in (Mean("steps"), Mean("episode_return", power=2)):
        with pytest.raises(tdax.InputError, match="better='higher'"):
            tdax.Study(Toy(), ["sarsa"], score=score).prepare()
    runs = made_up([[[[1]] * 2, [[2]] * 2]]).rename(rmse="own")
    with pytest.raises(tdax.InputError, match="direction"):
        tdax.best(runs, Mean("own"))
    picked = [tdax.best(runs, Mean("own", better=way)).alpha[0] for way in ("lower", "higher")]
    assert picked == [0, 1]


def test_intervals_are_clopper_and_pearsons_for_shares_and_near_students_for_many_seeds():
    for count in range(11):
        found = estimate(np.arange(10) < count, Limits((0, 1), (0, 1), likely=True))
        test = stats.binomtest(count, 10, 0.35, "less")
        np.testing.assert_allclose(found.interval(), stats.binomtest(count, 10).proportion_ci())
        assert found.p_below(0.35) == pytest.approx(test.pvalue)
    values = np.random.default_rng(0).normal(size=5000)
    student = stats.ttest_1samp(values, 0).confidence_interval()
    np.testing.assert_allclose(estimate(values).interval(), student, atol=0.001)
    np.testing.assert_allclose(holm([0.04, 0.01, 0.03, 0.5]), [0.09, 0.04, 0.09, 0.5])


def converging(at):
    """Episodes of 50 steps, and from episode `at` on of 1."""
    return np.where(np.arange(1, 31) < at[..., None], 50, 1)


def only(values):
    return values[..., None]


RETURN, CONVERGENCE = Mean("episode_return"), Convergence(1, high=1)
# Each turns standard normal numbers into runs' steps.
FAMILIES = {
    "normal": (RETURN, lambda z: only(50 + z)),
    "lognormal": (RETURN, lambda z: only(np.exp(z))),
    "exponential": (Mean("rmse"), lambda z: only(-stats.norm.logcdf(z))),
    "capped": (Mean("steps"), lambda z: only(np.minimum(170 * np.exp(0.7 * z), 100))),
    "censored": (CONVERGENCE, lambda z: converging(12 * np.exp(0.7 * z))),
    "mostly censored": (CONVERGENCE, lambda z: converging(70 * np.exp(0.7 * z))),
    "seldom censored": (CONVERGENCE, lambda z: converging(np.where(z > 1.3, 99, 5 + z))),
    "tied": (RETURN, lambda z: only(stats.poisson.ppf(stats.norm.cdf(z), 0.4))),
    "yes or no": (RETURN, lambda z: only(z > 1.2)),
    "diverging": (Divergence(), lambda z: only(np.where(z > 1.6, np.nan, 1))),
}


@pytest.mark.parametrize("seeds", [10, slow(50)])
@pytest.mark.parametrize("family", FAMILIES)
def test_intervals_cover_and_equal_agents_are_seldom_told_apart(family, seeds):
    # Each setting is one repeat of an experiment. Agents a and b are equal, and c is not.
    (score, steps), rng = FAMILIES[family], np.random.default_rng(seeds)
    shared, own = rng.normal(size=(4000, seeds)), rng.normal(size=(3, 4000, seeds))
    runs = made_up(steps(0.6 * shared + 0.8 * own - np.array([0, 0, 0.8])[:, None, None]))
    table, truth = tdax.summarise(runs, score), score(runs).values.mean((1, 2))
    a, b, c = (table[table.agent == label] for label in "abc")

    def covered(low, value, high):
        return np.mean((low <= value) & (value <= high))

    assert covered(a.low, truth[0], a.high) >= 0.93
    assert covered(b.difference_low, 0, b.difference_high) >= 0.93
    assert covered(c.difference_low, truth[2] - truth[0], c.difference_high) >= 0.93
    if seeds == 50 and family in ("normal", "lognormal", "exponential", "censored"):
        assert covered(c.difference_low, 0, c.difference_high) < 0.2  # They are of some use, too.


@pytest.mark.parametrize("family", ["lognormal", "censored", "tied", "diverging"])
def test_verdicts_on_equal_agents_are_rare(family):
    (score, steps), rng = FAMILIES[family], np.random.default_rng(0)
    studies = (made_up(steps(rng.normal(size=(2, 10)))) for _ in range(150))
    verdicts = [judge([Claim("", "a", "<", "b")], runs, score).verdict[0] for runs in studies]
    assert np.mean(np.array(verdicts) != "inconclusive") <= 0.07


@pytest.mark.parametrize("seeds", [2, 3])
def test_a_few_seeds_are_never_surer_than_students_test(seeds):
    values = np.random.default_rng(0).normal(size=(1000, seeds))
    student = stats.ttest_1samp(values, 0, axis=1, alternative="less").pvalue
    assert (estimate(values).p_below(0) >= student - 1e-9).all()


def test_the_seeds_that_an_inconclusive_verdict_asks_for_settle_it():
    rng, claims = np.random.default_rng(0), [Claim("", "a", "<", "b")]
    gaps = stats.zscore(rng.normal(size=10)) + 0.3
    pilot = judge(claims, made_up(only(np.stack([50 + 0 * gaps, 50 + gaps]))), Mean("rmse"))
    needed = pilot.seeds_needed[0]
    assert pilot.verdict[0] == "inconclusive"
    assert 87 <= needed <= 150  # Student's test would take (2.8 / 0.3) ** 2 = 87.
    studies = (
        made_up(only(rng.normal([[50], [50.3]], [[0], [1]], (2, needed)))) for _ in range(60)
    )
    tables = [judge(claims, runs, Mean("rmse")) for runs in studies]
    assert np.mean([table.verdict[0] == "holds" for table in tables]) > 0.7
    assert all(t.seeds_needed.isna()[0] for t in tables if t.verdict[0] == "holds")
