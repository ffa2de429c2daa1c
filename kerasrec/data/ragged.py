"""Lists of different lengths in flat arrays."""

from collections.abc import Iterable, Sequence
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


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """`arange(start, start + length)` for each pair, joined."""
    return np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())
