"""Each reader's history at any time."""

import numpy as np

from kerasrec.data.log import UNKNOWN
from kerasrec.data.ragged import Ragged

_PLACE = 2**32 - 1


class Histories:
    """Takes clicks in time order, and keeps those of known readers on known articles, by reader and then by time."""

    def __init__(self, users: np.ndarray, times: np.ndarray, articles: np.ndarray) -> None:
        self._moments = times.view(np.int64)
        known = np.flatnonzero((articles != UNKNOWN) & (users != UNKNOWN))
        self._keys = np.sort(_keys(users[known], known))
        order = self._keys & _PLACE
        self._articles, self.times = articles[order], times[order]

    def before(self, users: np.ndarray, times: np.ndarray) -> Ragged:
        """Each reader's clicks strictly before each time, as windows on one list. `self.times` lies beside it."""
        order = np.sort(_keys(users, np.arange(len(users)))) & _PLACE  # searching in order stays in the cache
        last = _keys(users, np.searchsorted(self._moments, times.view(np.int64)))[order]
        stops = np.empty(len(users), np.int64)
        stops[order] = np.searchsorted(self._keys, last)
        readers = np.arange(UNKNOWN, users.max(initial=0) + 1)
        return Ragged(self._articles, np.searchsorted(self._keys, readers << 32)[users - UNKNOWN], stops)


def _keys(users: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Both in one number, which sorts several times as fast as two keys do."""
    return users.astype(np.int64) << 32 | places
