"""Lists of different lengths in flat arrays."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Self

import numpy as np


@dataclass(frozen=True, eq=False)
class Ragged:
    """Row `i` is `values[starts[i]:stops[i]]`.

    Rows may overlap, so selecting or shortening rows copies no value, and all the histories of one reader are windows
    on one list of clicks.
    """

    values: np.ndarray
    starts: np.ndarray
    stops: np.ndarray

    @classmethod
    def from_lengths(cls, values: np.ndarray, lengths: np.ndarray) -> Self:
        """Cuts `values` into consecutive rows."""
        stops = np.cumsum(lengths, dtype=np.int64)
        return cls(values, stops - lengths, stops)

    @classmethod
    def from_rows(cls, rows: Iterable[Sequence[int] | np.ndarray]) -> Self:
        """Copies lists of integers."""
        rows = list(rows)
        lengths = np.fromiter(map(len, rows), np.int64, len(rows))
        return cls.from_lengths(np.fromiter(chain.from_iterable(rows), np.int32, lengths.sum()), lengths)

    @classmethod
    def joined(cls, rows: Sequence[np.ndarray]) -> Self:
        """As `from_rows`, and quicker, for one or more arrays."""
        return cls.from_lengths(np.concatenate(rows, dtype=np.int32), np.array([len(row) for row in rows]))

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, row: int) -> np.ndarray:
        return self.values[self.starts[row] : self.stops[row]]

    @property
    def lengths(self) -> np.ndarray:
        return self.stops - self.starts

    def take(self, rows: np.ndarray | slice) -> Self:
        return type(self)(self.values, self.starts[rows], self.stops[rows])

    def first(self, count: int) -> Self:
        """At most the first `count` values of each row."""
        return type(self)(self.values, self.starts, np.minimum(self.stops, self.starts + count))

    def last(self, count: int) -> Self:
        """At most the last `count` values of each row."""
        return type(self)(self.values, np.maximum(self.starts, self.stops - count), self.stops)

    def positions(self) -> np.ndarray:
        """The index into `values` of every item, row after row."""
        return ranges(self.starts, self.lengths)

    def flat(self) -> np.ndarray:
        """Every item, row after row."""
        return self.values[self.positions()]

    def owners(self) -> np.ndarray:
        """The row of each item of `flat()`."""
        return np.repeat(np.arange(len(self)), self.lengths)

    def padded(self, width: int, fill: int) -> np.ndarray:
        """`(rows, width)`, where no row is longer."""
        grid = np.full((len(self), width), fill, self.values.dtype)
        grid[np.arange(width) < self.lengths[:, None]] = self.flat()
        return grid

    def holds(self, size: int) -> np.ndarray:
        """Whether any row holds each number below `size`. Overlapping rows are read once, and -1 does not count."""
        order = np.argsort(self.starts, kind="stable")
        stops = self.stops[order]
        starts = np.maximum(self.starts[order], np.r_[0, np.maximum.accumulate(stops)[:-1]])
        apart, held = type(self)(self.values, starts, np.maximum(starts, stops)), np.zeros(size + 1, bool)
        for rows in slices(len(self)):
            held[apart.take(rows).flat()] = True
        return held[:-1]

    def checksums(self) -> np.ndarray:
        """A 64-bit polynomial hash of each row's values in order, at a cost that overlapping rows do not add to."""
        base, step = 0x9E3779B97F4A7C15, 2**20
        powers = np.cumprod(np.full(min(step, len(self.values)), base, np.uint64))
        # The weighted sum of all values before each bound, found in one pass. Arithmetic wraps at 2**64.
        bounds, inverse = np.unique(np.r_[self.starts, self.stops], return_inverse=True)
        sums, total = np.zeros(len(bounds), np.uint64), np.zeros(1, np.uint64)
        for start in range(0, len(self.values), step):
            part = self.values[start : start + step].astype(np.uint64)
            running = np.cumsum(part * powers[: len(part)]) * np.uint64(pow(base, start, 2**64)) + total
            inside = slice(*np.searchsorted(bounds, [start, start + step], side="right"))
            sums[inside], total = running[bounds[inside] - start - 1], running[-1:]
        before, after = np.split(sums[inverse], 2)
        return (after - before) * np.uint64(pow(base, -1, 2**64)) ** self.starts.astype(np.uint64)


def slices(count: int, size: int = 50_000) -> Iterator[slice]:
    """`count` rows in consecutive parts, so that work on their items takes bounded memory. There is at least one."""
    return (slice(start, start + size) for start in range(0, max(count, 1), size))


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """`arange(start, start + length)` for each pair, joined."""
    return np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())
