"""Events that are too young to be counted."""

import numpy as np


class Pending:
    """A queue of records in time order. Adding some costs the same however many are waiting."""

    def __init__(self, records: np.ndarray) -> None:
        self._buffer, self._start, self._stop = records, 0, len(records)

    @property
    def records(self) -> np.ndarray:
        return self._buffer[self._start : self._stop]

    def add(self, records: np.ndarray) -> None:
        if self._stop + len(records) > len(self._buffer):
            waiting = self.records
            self._buffer = np.concatenate([waiting, np.zeros(len(waiting) + len(records), waiting.dtype)])
            self._start, self._stop = 0, len(waiting)
        self._buffer[self._stop : self._stop + len(records)] = records
        self._stop += len(records)

    def drop(self, count: int) -> None:
        self._start += count

    def holds_before(self, time: float) -> bool:
        return bool((self.records["time"][:1] < time).any())
