"""Figures and tables as a paper needs them."""

import io
import itertools
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text
from support import slow

import tdax

COLUMN = 3.25
AGENTS = {
    "True online TD(λ), with a label as long as a sentence": "td",
    "GTD2 + ATDMC": "gtd2+atdmc",
    "td:alpha=50,lam=0.123456": "td:alpha=50,lam=0.123456",
}
TITLE = "A title that would never fit on one line of a single column of a paper"


@pytest.fixture(scope="module")
def suite():
    settings = {
        "alpha": [2**-9, 2**-7, 2**-5, 2**-3, 0.25, 0.5],
        "lam": {"no trace at all": 0, "a long trace": 0.9},
    }
    envs = {"The Boyan chain, of thirteen states": "boyan-chain", "again": "boyan-chain"}
    return tdax.compare(
        envs, AGENTS, seeds=3, steps=25_000, every=500, settings=settings, title=TITLE
    )


def boxes(figure, monkeypatch):
    """Each text that is really drawn, with its box."""
    drawn, draw = [], Text.draw
    monkeypatch.setattr(Text, "draw", lambda text, canvas: (drawn.append(text), draw(text, canvas)))
    FigureCanvasAgg(figure).draw()
    texts = [text for text in drawn if text.get_visible() and text.get_text().strip()]
    return [(text, text.get_window_extent()) for text in dict.fromkeys(texts)]


ONE = {"env": "again", "alpha": 0.25, "lam": "a long trace"}
FIGURES = [
    (tdax.Curves("rmse", log=True), ("alpha", "lam")),
    (tdax.Sensitivity("alpha"), ("env", "lam")),
    (tdax.Aggregates(), ("alpha", "lam")),
    slow(tdax.Curves(("rmse", "episode_return"), smooth=3), ONE),
    slow(tdax.Curves("rmse", panels="alpha", log=True, log_x=True), ("env", "lam")),
    slow(tdax.Curves("rmse", panels="family", single_runs=True), ONE),
    slow(tdax.Sensitivity("lam", log=True), ("alpha",)),
    slow(tdax.HeatMap("alpha", "lam"), ("env",)),
    slow(tdax.HeatMap("lam", "alpha"), ()),
    slow(tdax.Scoreboard(), ("env", "alpha")),
    slow(tdax.Profiles(), ("alpha",)),
]


def assert_fits(figure, monkeypatch):
    texts = boxes(figure, monkeypatch)
    assert len(texts) > 8
    for text, box in texts:
        assert (box.min >= -0.5).all(), text
        assert (box.max <= figure.bbox.max + 0.5).all(), text
        assert text.get_fontsize() >= 5, text
    for (a, one), (b, other) in itertools.combinations(texts, 2):
        assert not one.padded(-0.5).overlaps(other.padded(-0.5)), (a, b)
    for axes in figure.axes:
        assert axes.bbox.height > 0.25 * figure.dpi
        for text, box in texts:
            assert text in axes.texts or not box.padded(-0.5).overlaps(axes.bbox), text


@pytest.mark.parametrize(("kind", "fixed"), FIGURES)
def test_nothing_overlaps_or_is_cut_off_in_a_column(suite, monkeypatch, kind, fixed):
    figure = tdax.plot(suite.sel({name: ONE[name] for name in fixed}), kind, width=COLUMN)
    assert figure.get_figwidth() == COLUMN
    assert_fits(figure, monkeypatch)


def test_a_figure_that_is_resized_afterwards_fits_too(suite, monkeypatch):
    figure = tdax.plot(suite.sel(ONE), tdax.Curves("rmse", log=True))
    figure.set_size_inches(COLUMN, 2.5)
    assert_fits(figure, monkeypatch)


def test_a_pdf_embeds_truetype_however_it_is_saved(suite):
    tdax.plot(suite.sel(ONE), tdax.Curves("rmse", log=True)).savefig(
        pdf := io.BytesIO(), format="pdf"
    )
    assert b"/FontFile2" in pdf.getvalue()
    assert b"/Type3" not in pdf.getvalue()


def test_limits_log_axes_and_single_runs_are_options(suite):
    runs = suite.sel(ONE).isel(agent=[1])
    look = {"xlim": (500, None), "ylim": (0.1, 7), "log": True, "log_x": True, "title": ""}
    figure = tdax.plot(runs, tdax.Curves("rmse"), single_runs=True, **look)
    (axes,) = figure.axes
    assert (axes.get_xlim()[0], axes.get_ylim(), figure.texts) == (500, (0.1, 7), [])
    assert axes.get_xscale() == axes.get_yscale() == "log"
    np.testing.assert_array_equal(
        [line.get_ydata() for line in axes.lines[:3]], runs.rmse_by_step[0]
    )
    for look, message in (
        ({"ylim": (0, 1), "log": True}, "above 0"),
        ({"widht": 3}, "'width'"),
        ({"width": 300}, "inches"),
    ):
        with pytest.raises(tdax.InputError, match=message):
            tdax.plot(runs, tdax.Curves("rmse"), **look)


TEXT = st.text("ab1 |*_`[]()<>&\\$~!#%{}^-\n", min_size=1).filter(str.strip)


@given(TEXT)
def test_markdown_gives_a_label_back_as_text(label):
    source = tdax.typeset(pd.DataFrame({"agent": [label], "n": [1]}), "markdown")
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(source)
    _, _, own, number = (token.children for token in tokens if token.type == "inline")
    assert [(each.type, each.content) for each in own] == [("text", " ".join(label.split()))]
    assert number[0].content == "1"


@given(TEXT)
def test_latex_leaves_no_special_character_bare(label):
    row = (
        tdax.typeset(pd.DataFrame({"agent": [label]}), "latex").splitlines()[4].removesuffix(r" \\")
    )
    safe = r"\\[&%$#_{}]|\\text[a-z]+\{\}|\{[][*]?\}|\$-\$"
    assert not set(re.sub(safe, "", row)) & set("&%$#_{}\\~^<>|[*")


def test_a_table_sets_each_mean_beside_its_interval(suite):
    table = tdax.summarise(suite.sel(ONE))
    row = tdax.typeset(table, "latex").splitlines()[4]
    assert row.startswith(r"True online TD($\lambda$)")
    numbers = list(map(float, re.findall(r"\d+\.\d+", row)))
    assert numbers == pytest.approx(table.loc[0, ["mean", "low", "high"]].tolist(), 1e-3)
