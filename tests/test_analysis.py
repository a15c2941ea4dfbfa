import csv
import io
import warnings

import numpy as np
import pytest
from support import made_up

import tdax
from tdax import Arm, Claim, Convergence, Mean
from tdax.analysis import fonts
from tdax.analysis.claims import judge
from tdax.analysis.curves import curve


def test_verdicts_are_paired_on_seeds():
    rng = np.random.default_rng(0)
    shared = rng.normal(50, 10, (40, 1))
    runs = made_up([shared + gap + rng.normal(0, 0.1, (40, 1)) for gap in (0, 1)] + [shared[::-1]])
    expected = {
        Claim("", "a", "<", "b"): "holds",
        Claim("", "a", ">", "b"): "fails",
        Claim("", "a", "<", "b", factor=0.85): "fails",
        Claim("", "a", "~", "b", margin=2): "holds",
        Claim("", "a", "~", "b", margin=0.5): "fails",
        Claim("", "a", "<", "c"): "inconclusive",
        Claim("", "a", "<", "a"): "inconclusive",
        Claim("", "a", ">", 20): "holds",
    }
    table = judge(list(expected), runs, Mean("steps"))
    assert table.verdict.tolist() == list(expected.values())
    assert table.estimate[0] == pytest.approx(-1, abs=0.1)
    assert tdax.summarise(runs, Mean("steps")).difference_low[1] > 0.9


def test_convergence_counts_its_window_and_censors_at_the_limit():
    runs = made_up([[[9, 2, 2, 9, 9], [2, 2, 9, 9, 9], [9, 9, 9, 9, 9], [2, 2, 2, np.nan, np.nan]]])
    assert Convergence(2, high=2)(runs).values.tolist() == [[3, 2, 5, 5]]
    assert Convergence(2, high=2, cost="steps")(runs).values.tolist() == [[13, 4, 45, 45]]
    assert tdax.summarise(runs, Convergence(2, high=2)).converged[0] == 2


def test_diverged_runs_take_the_worst_outcome():
    runs = made_up([[[10, 10], [10, np.nan]], [[20, 20], [20, 30]]])
    assert Mean("steps")(runs)[0].values.tolist() == [10, 100]
    assert Mean("episode_return")(runs)[0, 1] == -30
    assert Mean("steps")(runs.assign_attrs(survival=True))[0, 1] == 0
    summary = tdax.summarise(runs, Mean("rmse"))
    assert (summary["mean"][0], summary.diverged[0]) == ((10 + 1e6) / 2, 1)
    assert judge([Claim("", "a", "<", "b")], runs, Mean("rmse")).estimate[0] > 1e5
    assert curve(runs, "rmse")[0, 1].values.tolist() == [10, 1e6]


def test_a_span_past_the_end_is_refused_afterwards_too():
    with pytest.raises(tdax.InputError, match="use 1 to 2"):
        tdax.summarise(made_up([[[10, 10]]]), Mean("steps", first=3))


def test_runs_that_all_diverged_early_do_not_keep_their_early_return():
    assert Mean("episode_return")(made_up([[[1, np.nan]]])) == -1e6


def test_curves_by_steps_hold_the_latest_finished_episode():
    found = curve(made_up([[[30, 20, 50]]], step_budget=100), "episode_return").values.ravel()
    np.testing.assert_array_equal(found, [np.nan] * 29 + [-30] * 20 + [-20] * 50 + [-50])


def test_a_slow_first_episode_counts_in_the_mean_return_over_steps():
    runs = made_up([[[90, *[1] * 10]]], step_budget=100)
    assert Mean("episode_return")(runs).item() == pytest.approx((90 * -90 - 10) / 100)


def test_the_best_setting_is_scored_on_other_seeds():
    runs = made_up([[[[1], [1], [8], [8]], [[2], [2], [3], [3]]]])
    table = tdax.best(runs.assign_coords(alpha=[0.1, 0.2]), Mean("steps"))
    assert (table.alpha[0], table["mean"][0]) == (0.1, 8)


def test_a_figure_shows_the_mean_its_band_dashes_and_divergence():
    runs = tdax.compare("boyan-chain", ["td", "td+atdmc", "gtd", "td:alpha=50"], episodes=5)
    figure = tdax.plot(runs)
    (axes,), labels = figure.axes, [text.get_text() for text in figure.legends[0].texts]
    np.testing.assert_allclose(axes.lines[1].get_ydata(), runs.rmse[1].mean("seed"), rtol=1e-5)
    assert [line.get_linestyle() for line in axes.lines] == ["-", "--", "-", "-"]
    assert len({line.get_color() for line in axes.lines}) == 3
    top = axes.collections[0].get_paths()[0].vertices[:, 1].max()
    assert top == pytest.approx(tdax.summarise(runs, Mean("rmse", last=1)).high[0])
    assert labels[3] == "td:alpha=50 (10/10 diverged)"


@pytest.mark.parametrize(
    "settings", [{}, {"alpha": [0.1, 50]}, {"alpha": {"$a": 0.1, "b": 50}, "lam": [0, 1]}]
)
def test_labels_stay_text(tmp_path, settings):
    labels = ["$x^$, or $", "时间差分", "_quiet [bold]", "=1+1"]
    runs = tdax.compare(
        "boyan-chain", dict.fromkeys(labels, "td"), settings=settings, episodes=3, out=tmp_path
    )
    with warnings.catch_warnings(action="error"):
        tdax.plot(runs).savefig(io.BytesIO())
    assert tdax.load(tmp_path).agent.values.tolist() == labels
    with (tmp_path / "summary.csv").open(encoding="utf-8") as file:
        assert {row["agent"] for row in csv.DictReader(file)} == {*labels[:3], "'=1+1"}
    if not settings:
        assert len(tdax.plot(runs).legends[0].texts) == 4


def test_a_label_without_a_font_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setattr(fonts, "_font_files", list)
    with pytest.warns(UserWarning, match=r"'时差 λ'.*extra \[fonts\]") as caught:
        tdax.compare("boyan-chain", {"时差 λ": "td"}, episodes=3, out=tmp_path)
    assert len(caught) == 1
    assert (tmp_path / "figure.png").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"claims": [Claim("", "td", "<", "tdd")]}, "did you mean 'td'"),
        ({"claims": [Claim("", Arm("td", {"lam": 0.5}), "<", 1)]}, "does not sweep"),
        ({"score": Mean("rmsee")}, "did you mean 'rmse'"),
        ({"figure": tdax.Sensitivity("alpha")}, "several values of alpha"),
        ({"score": Mean("rmse", first=200)}, "episode 200"),
        ({"score": Convergence(5, low=-15)}, "not its return"),
    ],
)
def test_a_bad_analysis_is_refused_before_training(options, message):
    with pytest.raises(tdax.InputError, match=message):
        tdax.Study("boyan-chain", ["td"], **options).prepare()


def test_a_scoreboard_has_a_row_for_each_agent():
    runs = tdax.compare("boyan-chain", ["td", "gtd"], episodes=5, figure=tdax.Scoreboard())
    (axes,) = tdax.plot(runs).axes
    assert [label.get_text() for label in axes.get_yticklabels()] == ["td", "gtd"]
    np.testing.assert_allclose(
        axes.collections[1].get_offsets()[:, 0], tdax.summarise(runs)["mean"]
    )
