"""Claims, stated before the runs, and their verdicts."""

import functools
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from tdax.analysis import aggregates, outcomes, suites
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
        aggregate: In a suite, the statistic of normalised scores that is compared: `"iqm"`,
            `"mean"`, `"optimality_gap"` or `"probability_of_improvement"`, whose estimate is that
            of `a` over `b` less one half. Without one, each `Arm` names its `env`.
    """

    text: str
    a: str | Arm
    relation: Literal["<", ">", "~"]
    b: str | Arm | float
    score: Score | None = None
    factor: float = 1.0
    margin: float = 0.0
    paper: str = ""
    aggregate: aggregates.Statistic | None = None

    def __post_init__(self) -> None:
        if self.relation not in ("<", ">", "~") or (self.relation == "~") != (self.margin > 0):
            raise InputError(f"claim {self.text!r} needs the relation <, >, or ~ with a margin")
        if self.aggregate not in (
            None,
            *(known := [*aggregates.STATISTICS, aggregates.IMPROVEMENT]),
        ):
            raise InputError(f"aggregate must be one of {', '.join(known)}, not {self.aggregate!r}")
        if self.aggregate == aggregates.IMPROVEMENT and (len(self.arms()) < 2 or self.factor != 1):
            raise InputError(f"claim {self.text!r} needs an agent on each side, and no factor")

    def check(self, runs: xr.Dataset) -> None:
        """Refuses sides that are not among `runs`, which need hold only their fingerprints."""
        if self.aggregate and not suites.is_suite(runs):
            raise InputError(
                f"claim {self.text!r} is about an aggregate; give several environments"
            )
        for arm in self.arms():
            if "env" in arm.pick(runs.fingerprint).dims and not self.aggregate:
                raise InputError(
                    f"claim {self.text!r} is in a suite; give it aggregate='iqm', on which higher "
                    "is better, or name one env in each Arm"
                )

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


def judge(
    claims: list[Claim], runs: xr.Dataset, score: Score, anchors: suites.Anchors | None = None
) -> pd.DataFrame:
    """A row for each claim: a test paired on seeds, with Holm's correction over the claims.

    `holds` and `fails` both need evidence at the 5% level. The intervals are not corrected.
    Claims about seconds are left out of runs that were not timed.
    """
    problems = suites.by_problem(runs)

    @functools.cache
    def measured(chosen: Score, env: str) -> Scores:
        return chosen.measure(problems[env])

    def side(arm: Arm) -> _Side:
        at, chosen = dict(arm.at), arm.score or score
        env = at.pop("env", next(iter(problems)))
        *arrays, limits = measured(chosen, env)
        pick = Arm(arm.agent, at).pick
        values, failed = (pick(each).values.reshape(-1, runs.sizes["seed"]) for each in arrays)
        higher = chosen.higher_is_better(problems[env])
        return _Side(values.mean(0), limits, values[failed], bool(failed.all()), higher)

    claims = [claim for claim in claims if claim.variables() <= set(runs)]
    rows = []
    for claim in claims:
        a, *other = (
            _aggregated(claim, runs, score, anchors or {})
            if claim.aggregate
            else map(side, claim.arms())
        )
        if isinstance(claim.b, str | Arm):
            (b,) = other
        else:
            b = _number(claim.b)
        gap = estimate(a.scores - claim.factor * b.scores, a.limits.less(claim.factor, b.limits))
        p_holds, p_fails = map(float, _p_values(claim, gap))
        verdict, p = ("holds", p_holds) if p_holds < p_fails else ("fails", p_fails)
        needed = _seeds_needed(claim, gap, _LEVEL / len(claims))
        if (
            a.flattered(1, claim.factor * b.scores.mean())
            or b.flattered(claim.factor, a.scores.mean())
            or (abs(gap.mean) < claim.margin and (a.all_failed or b.all_failed))
            or ("crashed" in runs and any(arm.pick(runs.crashed).any() for arm in claim.arms()))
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


def _number(value: float) -> _Side:
    return _Side(np.array(value), Limits.of_number(value))


def _aggregated(
    claim: Claim, runs: xr.Dataset, score: Score, anchors: suites.Anchors
) -> list[_Side]:
    """The sides of a claim about a suite, with each seed's influence in place of its score."""
    tables, spans = [], []
    for arm in claim.arms():
        chosen = arm.score or score
        scores = suites.normalised(runs, chosen, anchors if chosen == score else {})
        own = arm.pick(scores).transpose(..., "seed")
        own = own.mean([dim for dim in own.dims if dim not in ("env", "seed")])
        tables.append(np.atleast_2d(own.values))
        spans.append((min(float(scores.min()), 0), max(float(scores.max()), 1)))
    assert claim.aggregate
    if claim.aggregate == aggregates.IMPROVEMENT:
        return [
            _Side(aggregates.by_seed(claim.aggregate, *tables), Limits(recorded=(0, 1))),
            _number(0.5),
        ]
    sides = []
    for arm, table, (low, high) in zip(claim.arms(), tables, spans, strict=True):
        span = (0, 1 - low) if claim.aggregate == "optimality_gap" else (low, high)
        values, failed = aggregates.by_seed(claim.aggregate, table), arm.pick(outcomes.failed(runs))
        sides.append(_Side(values, Limits(recorded=span), all_failed=bool(failed.all())))
    return sides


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
