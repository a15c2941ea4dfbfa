"""Claims, stated before the runs, and their verdicts."""

from typing import Any, Literal

import msgspec
import numpy as np
import pandas as pd
import xarray as xr

from tdax.analysis.scores import Score, Spec, ranked
from tdax.analysis.statistics import estimate, holm
from tdax.errors import InputError, unknown

COLUMNS = ["claim", "paper", "estimate", "low", "high", "seeds", "verdict"]


class Arm(Spec, frozen=True):
    """One side of a claim: an agent's label, and the values of swept settings in `at`.

    Scores are averaged over a list of values, and over settings that `at` leaves out.
    `score` replaces the claim's for this side.
    """

    agent: str
    at: dict[str, Any] = {}
    score: Score | None = None

    def pick(self, cells: xr.DataArray) -> xr.DataArray:
        for name, wanted in {"agent": self.agent, **self.at}.items():
            if name not in cells.dims:
                raise InputError(f"a claim names {name}, which the study does not sweep; add it")
            known = cells[name].values.tolist()
            for value in np.atleast_1d(wanted).tolist():
                if value not in known:
                    raise unknown(f"{name} in a claim", value, map(str, known))
        return cells.sel({"agent": self.agent, **self.at})


class Claim(Spec, frozen=True):
    """That the mean score of `a` is below (`<`), above (`>`) or near (`~`) `factor` times `b`'s.

    The estimate is the mean over seeds of `a - factor * b`.

    Attributes:
        text: The claim in brief.
        a: An agent's label or an `Arm`.
        b: Likewise, or a number.
        score: The study's by default.
        margin: What counts as near.
        paper: The source's own number, if it gives one.
    """

    text: str
    a: str | Arm
    relation: Literal["<", ">", "~"]
    b: str | Arm | float
    score: Score | None = None
    factor: float = 1.0
    margin: float = 0.0
    paper: str = ""

    def __post_init__(self) -> None:
        if self.relation not in ("<", ">", "~") or (self.relation == "~") != (self.margin > 0):
            raise InputError(f"claim {self.text!r} needs the relation <, >, or ~ with a margin")

    def arms(self) -> list[Arm]:
        """The sides that are runs, each with the score that the claim gives it."""
        arms = [
            Arm(s) if isinstance(s, str) else s
            for s in (self.a, self.b)
            if isinstance(s, str | Arm)
        ]
        return [msgspec.structs.replace(arm, score=arm.score or self.score) for arm in arms]

    def variables(self) -> set[str]:
        return {name for arm in self.arms() if arm.score for name in arm.score.variables()}


def judge(claims: list[Claim], runs: xr.Dataset, score: Score) -> pd.DataFrame:
    """A row for each claim: a paired t-test on seeds, with Holm's correction over the claims.

    `holds` and `fails` both need evidence at the 5% level. The intervals are not corrected.
    Claims about seconds are left out of runs that were not timed.
    """
    rows, scores = [], {}
    for claim in claims:
        if claim.variables() - set(runs):
            continue
        sides: list[Any] = []
        for arm in claim.arms():
            if (chosen := arm.score or score) not in scores:
                scores[chosen] = ranked(chosen, runs)
            sides.append(arm.pick(scores[chosen]).values.reshape(-1, runs.sizes["seed"]).mean(0))
        sides.append(claim.b)  # Used if it is a number.
        gap = estimate(sides[0] - claim.factor * sides[1])
        low, high = {"<": (-np.inf, 0), ">": (0, np.inf), "~": (-claim.margin, claim.margin)}[
            claim.relation
        ]
        # The claim puts the gap between the two. Either verdict may follow, so p is doubled.
        p_inside = max(gap.p_above(low), 1 - gap.p_above(high))
        verdict, p = ("holds", p_inside) if p_inside < 0.5 else ("fails", 1 - p_inside)
        numbers = map(float, (gap.mean, *gap.interval()))
        rows.append((claim.text, claim.paper, *numbers, int(gap.n), verdict, 2 * float(p)))
    table = pd.DataFrame(rows, columns=[*COLUMNS, "p"])
    return table.assign(verdict=table.verdict.where(holm(table.p) < 0.05, "inconclusive"))
