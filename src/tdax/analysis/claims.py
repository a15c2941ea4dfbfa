"""Claims, stated before the runs, and their verdicts."""

from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from tdax.analysis.scores import Score, Scores, Spec
from tdax.analysis.statistics import Estimate, Limits, estimate, holm
from tdax.core.errors import InputError, unknown

COLUMNS = ["claim", "paper", "estimate", "low", "high", "seeds", "verdict", "seeds_needed"]
_LEVEL, _POWER = 0.05, 0.8
_MOST_SEEDS = 10**7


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


class _Side(NamedTuple):
    """One side's score on each seed, and the scores of its runs that failed."""

    scores: np.ndarray
    limits: Limits
    failures: np.ndarray = np.empty(0)
    all_failed: bool = False
    higher_is_better: bool = False

    def flattered(self, factor: float, rival: float) -> bool:
        """Whether its failed runs, whose true scores are unknown, would beat the other side."""
        gains = (factor * self.failures - rival) * (1 if self.higher_is_better else -1)
        return bool((gains > 1e-9 * abs(rival)).any())


def judge(claims: list[Claim], runs: xr.Dataset, score: Score) -> pd.DataFrame:
    """A row for each claim: a test paired on seeds, with Holm's correction over the claims.

    `holds` and `fails` both need evidence at the 5% level. The intervals are not corrected.
    Claims about seconds are left out of runs that were not timed.
    """
    measured: dict[Score, Scores] = {}

    def side(arm: Arm) -> _Side:
        if (chosen := arm.score or score) not in measured:
            measured[chosen] = chosen.measure(runs)
        *arrays, limits = measured[chosen]
        values, failed = (arm.pick(each).values.reshape(-1, runs.sizes["seed"]) for each in arrays)
        higher = chosen.higher_is_better(runs)
        return _Side(values.mean(0), limits, values[failed], bool(failed.all()), higher)

    claims = [claim for claim in claims if claim.variables() <= set(runs)]
    rows = []
    for claim in claims:
        a, *other = map(side, claim.arms())
        if isinstance(claim.b, str | Arm):
            (b,) = other
        else:
            b = _Side(np.array(claim.b), Limits.of_number(claim.b))
        gap = estimate(a.scores - claim.factor * b.scores, a.limits.less(claim.factor, b.limits))
        p_holds, p_fails = map(float, _p_values(claim, gap))
        verdict, p = ("holds", p_holds) if p_holds < p_fails else ("fails", p_fails)
        needed = _seeds_needed(claim, gap, _LEVEL / len(claims))
        if (
            a.flattered(1, claim.factor * b.scores.mean())
            or b.flattered(claim.factor, a.scores.mean())
            or (abs(gap.mean) < claim.margin and (a.all_failed or b.all_failed))
        ):
            p, needed = 1, np.nan  # More seeds would not help; longer runs might.
        numbers = map(float, (gap.mean, *gap.interval()))
        rows.append((claim.text, claim.paper, *numbers, int(gap.n), verdict, needed, p))
    table = pd.DataFrame(rows, columns=[*COLUMNS, "p"])
    settled = holm(table.p) < _LEVEL
    return table.assign(
        verdict=table.verdict.where(settled, "inconclusive"),
        seeds_needed=table.seeds_needed.mask(settled).astype("Int64"),
    )


def _p_values(claim: Claim, gap: Estimate) -> tuple[np.ndarray, np.ndarray]:
    """For the claim and against it. Either verdict may follow, so both are doubled."""
    near = -claim.margin, claim.margin
    low, high = {"<": (-np.inf, 0), ">": (0, np.inf), "~": near}[claim.relation]
    inside = np.maximum(gap.p_above(low), gap.p_below(high))
    outside = np.minimum(gap.p_below(low), gap.p_above(high))
    return np.minimum(2 * inside, 1), np.minimum(2 * outside, 1)


def _seeds_needed(claim: Claim, gap: Estimate, level: float) -> float:
    """How many seeds like these would give a verdict four times in five."""
    counts = np.outer(10 ** np.arange(7), [10, 12, 15, 20, 25, 30, 40, 50, 60, 80]).ravel()
    counts = counts[(counts > gap.n) & (counts <= _MOST_SEEDS)]
    wanted = 2 * special.ndtr(special.ndtri(level / 2) - special.ndtri(_POWER))
    enough = counts[np.minimum(*_p_values(claim, gap._replace(n=counts))) < wanted]
    return enough[0] if len(enough) and gap.n > 1 else np.nan
