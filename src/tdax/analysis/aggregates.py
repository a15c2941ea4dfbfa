"""Statistics of normalised scores over a suite (Agarwal et al., 2021).

Each takes `[..., problems, seeds]` scores. Intervals are stratified bootstrap percentiles: the
seeds of each problem are drawn again, with replacement.
"""

import functools
from collections.abc import Callable
from typing import Literal

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats

Statistic = Literal["iqm", "mean", "optimality_gap", "probability_of_improvement"]
IMPROVEMENT = "probability_of_improvement"
_FEWEST_DRAWS, _MOST_DRAWS, _NUMBERS_DRAWN = 2000, 50_000, 10**7
_THRESHOLDS = 101


def _pooled(scores: np.ndarray) -> np.ndarray:
    return scores.reshape(*scores.shape[:-2], -1)


def iqm(scores: np.ndarray) -> np.ndarray:
    return stats.trim_mean(_pooled(scores), 0.25, axis=-1)


def mean(scores: np.ndarray) -> np.ndarray:
    return _pooled(scores).mean(-1)


def optimality_gap(scores: np.ndarray) -> np.ndarray:
    return 1 - mean(np.minimum(scores, 1))


def _beaten(scores: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The share of `others` on its problem that each score beats, with ties as halves."""
    joint = stats.rankdata(np.concatenate([scores, others], -1), axis=-1)
    return (joint[..., : scores.shape[-1]] - stats.rankdata(scores, axis=-1)) / others.shape[-1]


def probability_of_improvement(scores: np.ndarray, others: np.ndarray) -> np.ndarray:
    return mean(_beaten(scores, others))


STATISTICS = {"iqm": iqm, "mean": mean, "optimality_gap": optimality_gap}


def by_seed(statistic: str, scores: np.ndarray, others: np.ndarray | None = None) -> np.ndarray:
    """A number for each seed, whose mean is the statistic and whose spread gives its error.

    These are influence values, so claims about a statistic are tested as those about a mean are.
    """
    if others is not None:
        pulls = _beaten(scores, others) - _beaten(others, scores)
        value = probability_of_improvement(scores, others)
    elif statistic == "iqm":
        ordered, cut = np.sort(scores, None), scores.size // 4
        pulls = np.clip(scores, ordered[cut], ordered[-1 - cut]) / (1 - 2 * cut / scores.size)
        value = iqm(scores)
    else:
        pulls = scores if statistic == "mean" else -np.minimum(scores, 1)
        value = STATISTICS[statistic](scores)
    return value + pulls.mean(0) - pulls.mean()


def _with_interval(
    statistic: Callable[..., np.ndarray], samples: list[np.ndarray], draws: int
) -> tuple[float, float, float]:
    problems, seeds = samples[0].shape
    if seeds == 1:
        return float(statistic(*samples)), np.nan, np.nan

    def of_rows(*rows: np.ndarray, axis: int) -> np.ndarray:
        return statistic(*np.split(np.stack(rows, -2), len(samples), -2))

    interval = stats.bootstrap(
        list(np.concatenate(samples)),
        of_rows,
        n_resamples=draws,
        batch=max(1, 10**6 // (problems * seeds)),
        method="percentile",
        rng=0,
    ).confidence_interval
    return float(statistic(*samples)), float(interval.low), float(interval.high)


def _cells(scores: xr.DataArray) -> tuple[pd.MultiIndex, np.ndarray]:
    """The agents and settings, and their `[agents, settings, problems, seeds]` scores."""
    scores = scores.transpose(..., "env", "seed")
    dims = scores.dims[:-2]
    index = pd.MultiIndex.from_product([scores[dim].values for dim in dims], names=dims)
    return index, scores.values.reshape(len(scores), -1, *scores.shape[-2:])


def table(scores: xr.DataArray) -> pd.DataFrame:
    """A row for each agent, setting and statistic. Improvement is over the first agent."""
    index, values = _cells(scores)
    rows = [
        (*labels, *row)
        for labels, own in zip(
            index, _estimates(values.astype(float).tobytes(), values.shape), strict=True
        )
        for row in own
    ]
    return pd.DataFrame(rows, columns=[*index.names, "statistic", "estimate", "low", "high"])


@functools.lru_cache(1)  # A report asks for its table, its figure and the terminal.
def _estimates(
    content: bytes, shape: tuple[int, ...]
) -> list[list[tuple[str, float, float, float]]]:
    values, cells = np.frombuffer(content).reshape(shape), []
    draws = int(np.clip(_NUMBERS_DRAWN // values.size, _FEWEST_DRAWS, _MOST_DRAWS))
    for agent, setting in np.ndindex(shape[:2]):
        own, first = values[agent, setting], values[0, setting]
        rows = [(name, *_with_interval(each, [own], draws)) for name, each in STATISTICS.items()]
        if agent:  # Ranking is slow, so it has fewer draws.
            few = max(draws // 10, _FEWEST_DRAWS)
            rows.append(
                (IMPROVEMENT, *_with_interval(probability_of_improvement, [own, first], few))
            )
        cells.append(rows)
    return cells


def profiles(scores: xr.DataArray) -> pd.DataFrame:
    """A row for each agent, setting and threshold: the share of its runs that score above that."""
    index, values = _cells(scores)
    thresholds = np.linspace(
        np.nanmin(values, initial=0), np.nanmax(values, initial=1), _THRESHOLDS
    )
    rng, seeds, parts = np.random.default_rng(0), values.shape[-1], []
    for own in values.reshape(-1, *values.shape[2:]):
        above = (own[..., None] > thresholds).mean(1)
        # Among seeds that are drawn again, the count above a threshold is binomial.
        drawn = rng.binomial(seeds, above, (_FEWEST_DRAWS, *above.shape)).mean(1) / seeds
        low, high = np.quantile(drawn, [0.025, 0.975], 0) * (1 if seeds > 1 else np.nan)
        columns = {"threshold": thresholds, "share": above.mean(0), "low": low, "high": high}
        parts.append(pd.DataFrame(columns))
    return pd.concat(parts, keys=index).droplevel(-1).reset_index()
