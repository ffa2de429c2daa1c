"""95% intervals from a bootstrap over readers, since one reader's impressions are not independent."""

from typing import TypedDict

import numpy as np

from kerasrec.data.log import UNKNOWN

RESAMPLES = 1000
MIN_READERS = 10
"""With fewer, a bootstrap's interval is far too narrow, so none is given."""
MAX_UNITS = 2000
"""More readers than this are dealt at random into this many units, which are resampled in their place. Such units are
as independent as readers, so the interval's width stays within a few percent and its cost no longer grows."""


class Estimate(TypedDict):
    """A measured value and the ends of its 95% interval, which are `None` where there are too few readers."""

    value: float
    low: float | None
    high: float | None


class Bootstrap:
    """One fixed set of resamples of a log's readers. Every mean uses the same set, so differences are paired.

    Args:
        users: Each impression's reader. Each `UNKNOWN` is a reader of its own.
        scored: Whether each impression has metrics. The others are left out.
        seed: Equal seeds give equal resamples.
    """

    def __init__(self, users: np.ndarray, scored: np.ndarray, seed: int) -> None:
        rng = np.random.default_rng(seed)
        users = np.where(users == UNKNOWN, -1 - np.arange(len(users)), users)
        distinct, readers = np.unique(users[scored], return_inverse=True)
        self.readers = len(distinct)
        count = min(self.readers, MAX_UNITS)
        self._rows = np.flatnonzero(scored)
        self._units = rng.permutation(self.readers)[readers] % count
        drawn = [np.bincount(rng.integers(count, size=count), minlength=count) for _ in range(RESAMPLES)]
        self._weights = np.array([np.ones(count), *drawn])  # (1 + resamples, units)

    def means(self, values: np.ndarray, members: np.ndarray | None = None) -> np.ndarray:
        """The mean of a value per impression, followed by its mean in each resample.

        `members` is a boolean per impression that limits the means to a slice. Resamples that miss it are dropped.
        """
        kept = slice(None) if members is None else members[self._rows]
        units, count = self._units[kept], self._weights.shape[1]
        sums, sizes = np.bincount(units, values[self._rows[kept]], count), np.bincount(units, minlength=count)
        weights = self._weights if np.count_nonzero(sizes) >= MIN_READERS else self._weights[:1]
        # Not `@`: on a busy machine, waking the threads of BLAS takes ten times as long as these small products.
        sums, sizes = (np.einsum("ru,u->r", weights, column.astype(float)) for column in (sums, sizes))
        return sums[sizes > 0] / sizes[sizes > 0]


def estimate(means: np.ndarray) -> Estimate:
    """Sums up a result of `Bootstrap.means`, or the difference between two."""
    low, high = np.quantile(means[1:], [0.025, 0.975]).tolist() if len(means) > 1 else (None, None)
    return {"value": float(means[0]), "low": low, "high": high}


def direction(difference: Estimate) -> int:
    """1 where the whole interval is above zero, -1 where it is below, and otherwise 0."""
    return int((difference["low"] or 0) > 0) - int((difference["high"] or 0) < 0)
