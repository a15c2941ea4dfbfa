"""What a study asks of its runs, and whether they will be able to answer."""

from typing import Any, NamedTuple

import msgspec
import xarray as xr

from tdax.analysis import figures, suites
from tdax.analysis.claims import Claim
from tdax.analysis.scores import Mean, Score
from tdax.core.errors import InputError, unknown


class Outline(NamedTuple):
    """What is known of a study's runs before they are trained."""

    runs: xr.Dataset  # With the fingerprints, and the attributes that scores read.
    variables: set[str]
    by_step: set[str]  # Those among them that lie along `step`.
    length: int  # In episodes, or in spans of steps under a budget of those.
    every: int


class Analysis(msgspec.Struct, frozen=True):
    """It is stored in the runs, so that they can be analysed without the study's code."""

    score: Score
    figure: figures.Figure
    claims: list[Claim]
    anchors: dict[str, tuple[float, float]] = {}

    @classmethod
    def of(cls, runs: xr.Dataset) -> Analysis:
        return msgspec.json.decode(runs.attrs["analysis"], type=cls)

    def anchors_for(self, score: Score) -> suites.Anchors:
        return self.anchors if score == self.score else {}

    def check(self, outline: Outline) -> None:
        """Refuses what could not be computed from such runs."""
        runs, variables = outline.runs, outline.variables
        parts: Any = (
            (self.score, Score),
            (self.figure, figures.Figure),
            *((claim, Claim) for claim in self.claims),
        )
        for part, kind in parts:
            if not isinstance(part, kind):
                raise InputError(
                    f"{part!r} is in the place of a tdax score, figure or claim; use one"
                )
        needed = self.score.variables() | self.figure.variables()
        scores = [self.score]
        for claim in self.claims:
            claim.check(runs)
            needed |= claim.variables() - {"seconds"}
            scores += [arm.score or self.score for arm in claim.arms()]
        for name in needed - variables:
            missing = unknown("variable", name, sorted(variables))
            raise InputError(f"{missing} (every, evaluate, timed and diagnostics record more)")
        for each in scores:
            if isinstance(each, Mean) and each.variable in outline.by_step:
                each.check_records(runs.attrs["step_budget"] or 10**9, outline.every)
            else:
                each.check(outline.length)
                if isinstance(each, Mean) and runs.attrs["whole_runs"]:
                    each.check_whole_runs(runs.attrs["step_budget"], outline.every)
            for own in suites.by_problem(runs).values():
                each.higher_is_better(own)
        if self.anchors and not suites.is_suite(runs):
            raise InputError("anchors put several problems on one scale; give several, or none")
        suites.check_anchors(runs, self.score, self.anchors)
        self.figure.check(runs)
