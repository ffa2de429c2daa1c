"""Articles in the order of their publication."""

from array import array
from bisect import bisect_left, bisect_right, insort

import numpy as np

_FEW = 256  # up to this many changes, moving each row costs less than sorting them all


class Timeline:
    """The rows that have a time, kept sorted while articles arrive and are corrected."""

    def __init__(self) -> None:
        self._times = array("q")  # by row, in microseconds
        self._order = array("i")

    def __len__(self) -> int:
        return len(self._order)

    def put(self, rows: np.ndarray, times: np.ndarray) -> None:
        """Sets the times of some rows, which may be new. `NaT` takes a row off the timeline."""
        never, ticks = np.iinfo(np.int64).min, times.astype("datetime64[us]").view(np.int64)  # `NaT` is the least
        self._times.extend([never] * (int(rows.max()) + 1 - len(self._times)))
        if len(rows) > _FEW:
            every = np.frombuffer(self._times, np.int64)
            every[rows] = ticks
            order = np.argsort(every, kind="stable")
            self._order = array("i", order[every[order] != never].astype(np.int32).tobytes())
            return
        for row, tick in zip(rows.tolist(), ticks.tolist(), strict=True):
            if tick == self._times[row]:
                continue
            if self._times[row] != never:
                del self._order[bisect_left(self._order, self._key(row), key=self._key)]
            self._times[row] = tick
            if tick != never:
                insort(self._order, row, key=self._key)

    def newest(self, count: int, now: np.datetime64) -> np.ndarray:
        """Up to `count` rows, the latest first, and none later than `now`."""
        end = bisect_right(self._order, int(now.astype("datetime64[us]").astype(np.int64)), key=self._times.__getitem__)
        return np.frombuffer(self._order[max(end - count, 0) : end], np.int32)[::-1]

    def _key(self, row: int) -> tuple[int, int]:
        return self._times[row], row
