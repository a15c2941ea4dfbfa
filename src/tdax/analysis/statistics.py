"""Intervals over seeds, and the correction for many comparisons."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats


class Estimate(NamedTuple):
    """A mean, its standard error and the number of values behind it."""

    mean: np.ndarray
    error: np.ndarray
    n: np.ndarray

    def interval(self) -> tuple[np.ndarray, np.ndarray]:
        """Student's 95% interval. NaN for fewer than two values."""
        half = stats.t.ppf(0.975, self.n - 1) * self.error
        return self.mean - half, self.mean + half

    def p_above(self, value: float) -> np.ndarray:
        """The one-sided p-value for a true mean above `value`."""
        with np.errstate(divide="ignore", invalid="ignore"):
            t = np.where(self.mean == value, 0, (self.mean - value) / self.error)
        return np.nan_to_num(stats.t.sf(t, self.n - 1), nan=0.5)


def estimate(values: ArrayLike, axis: int = -1) -> Estimate:
    """The mean along `axis`, over the values that are not NaN."""
    values = np.asarray(values)
    known = ~np.isnan(values)
    count = known.sum(axis)
    with np.errstate(divide="ignore", invalid="ignore"):
        mean = np.sum(values, axis, np.float64, where=known) / count
        squares = np.sum((values - np.expand_dims(mean, axis)) ** 2, axis, where=known)
        return Estimate(mean, np.sqrt(squares / (count - 1) / count), count)


def holm(p_values: ArrayLike) -> np.ndarray:
    """Holm's adjusted p-values: rejecting those under 0.05 errs in at most 5% of families."""
    p = np.asarray(p_values, float)
    order = np.argsort(p)
    adjusted = np.empty_like(p)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return np.minimum(adjusted, 1)
