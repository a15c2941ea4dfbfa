"""Tables for people: in the terminal, in Markdown and in LaTeX."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any, Literal

import numpy as np
import pandas as pd

from tdax.analysis.style import show
from tdax.core.errors import unknown

_LATEX = {letter: f"\\{letter}" for letter in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After a row's end, these would be read as its options.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    '"': r'\texttt{"}',
}
_SYMBOLS = "≤leq ≥geq ≠neq ≈approx ∞infty ϵepsilon ϕphi ℓell ∇nabla ∂partial ∈in √surd ∑sum"
_LATEX |= {each[0]: f"$\\{each[1:]}$" for each in _SYMBOLS.split()} | {"−": "$-$"}
_GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"  # pdfLaTeX has these only as mathematics.
for _letter in _GREEK:
    _name = unicodedata.name(_letter).split()[-1].lower().replace("lamda", "lambda")
    _LATEX[_letter] = f"$\\{_name.title() if _letter.isupper() else _name}$"
_STATISTICS = {
    "iqm": "IQM",
    "optimality_gap": "optimality gap",
    "probability_of_improvement": "probability of improvement",
}


def _rounded(value: float) -> str:
    return f"{float(f'{value:.4g}'):.10g}"


def with_interval(mean: Iterable[float], low: Iterable[float], high: Iterable[float]) -> list[str]:
    return [
        ""
        if np.isnan(m)
        else _rounded(m) + ("" if np.isnan(a) else f" [{_rounded(a)}, {_rounded(b)}]")
        for m, a, b in zip(mean, low, high, strict=True)
    ]


def verdict_texts(claims: pd.DataFrame) -> list[str]:
    return [
        verdict if pd.isna(needed) else f"{verdict} (needs about {needed:,} seeds)"
        for verdict, needed in zip(claims.verdict, claims.seeds_needed, strict=True)
    ]


def readable(table: pd.DataFrame) -> pd.DataFrame:
    """A table of tdax's with each estimate beside its interval, or any other as it is, as text."""
    if {"score", "mean", "difference"} <= set(table):
        table = _summary(table)
    elif {"statistic", "estimate", "low", "high"} <= set(table):
        table = _aggregate(table)
    elif {"claim", "verdict", "seeds_needed"} <= set(table):
        estimates = with_interval(table.estimate, table.low, table.high)
        columns = {
            "verdict": verdict_texts(table),
            "claim": table.claim,
            "estimate [95%]": estimates,
        }
        table = pd.DataFrame(columns)
    return table.map(lambda value: "" if pd.isna(value) else show(value))


def _summary(table: pd.DataFrame) -> pd.DataFrame:
    columns: dict[Any, Any] = dict(table.loc[:, :"score"].drop(columns="score").items())
    columns["mean [95%]"] = with_interval(table["mean"], table.low, table.high)
    if table.agent.nunique() > 1:
        columns["difference from the first [95%]"] = with_interval(
            table.difference, table.difference_low, table.difference_high
        )
    for name in ("converged", "diverged", "no_episode", "crashed"):
        if name in table and (name in ("converged", "diverged") or table[name].any()):
            counts = zip(table[name].fillna(0), table.seeds, strict=True)
            columns[name.replace("_", " ")] = [f"{count:.0f}/{seeds}" for count, seeds in counts]
    if "mean_curve" in table:
        columns["mean curve"] = table.mean_curve.astype(object).fillna("never")
        columns["mean return"] = table.mean_return.round(1)
    if "at_edge" in table and table.at_edge.any():
        columns["at the grid's edge"] = table.at_edge
    return pd.DataFrame(columns)


def _aggregate(table: pd.DataFrame) -> pd.DataFrame:
    """A column for each statistic."""
    labels, rows = table.loc[:, :"statistic"].drop(columns="statistic"), dict[object, Any]()
    texts = with_interval(table.estimate, table.low, table.high)
    for at, name, text in zip(labels.itertuples(index=False), table.statistic, texts, strict=True):
        row = rows.setdefault(at, dict(zip(labels, at, strict=True)))
        row[f"{_STATISTICS.get(name, name)} [95%]"] = text
    return pd.DataFrame(rows.values())


def typeset(table: pd.DataFrame, form: Literal["latex", "markdown"]) -> str:
    """A table from `summarise`, `best`, `aggregate` or `verdicts`, or any other, ready to paste.

    All text is escaped. The LaTeX is a `tabular`, and needs the package booktabs.
    """
    if form not in ("latex", "markdown"):
        raise unknown("form", form, ("latex", "markdown"))
    if not pd.api.types.is_integer_dtype(table.index) or table.index.name:  # It holds labels.
        table = table.reset_index(
            names=[name or " " * place for place, name in enumerate(table.index.names)]
        )
    table, escape = readable(table), _latex if form == "latex" else _markdown
    head, *rows = (
        [escape(" ".join(str(text).split())) for text in row]
        for row in (table.columns, *table.itertuples(index=False))
    )
    if form == "markdown":
        return "".join(f"| {' | '.join(row)} |\n" for row in (head, ["---"] * len(head), *rows))
    head_line, *lines = (" & ".join(row) + r" \\" for row in (head, *rows))
    begin, end = r"\begin{tabular}{" + "l" * len(head) + "}", r"\end{tabular}"
    return "\n".join([begin, r"\toprule", head_line, r"\midrule", *lines, r"\bottomrule", end, ""])


def _latex(text: str) -> str:
    escaped = "".join(_LATEX.get(letter, letter) for letter in text)
    return re.sub(r"(?<![\w-])-(?=\d|inf)", "$-$", escaped).replace("--", "-{}-")


def _markdown(text: str) -> str:
    # Brackets are left, since they make a link only before a parenthesis.
    escaped = re.sub(r"[\\`*_|~$]|(?<=\])[(\[]", r"\\\g<0>", text)
    return escaped.replace("&", "&amp;").replace("<", "&lt;")
