"""The candidates for a reader's next click, and how like the history each one is. Training and serving share this."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from numba import njit

from kerasrec.data.log import UNKNOWN, Impressions
from kerasrec.data.ragged import Ragged

if TYPE_CHECKING:
    from kerasrec.signals import SignalState

CURRENT = np.timedelta64(48, "h")
"""An article that nobody has clicked yet is a candidate for this long after its publication."""
SIMILARITIES = ("like_last", "like_last_few", "like_history", "like_nearest")
_HISTORY = 20  # clicks that a candidate is compared with
_FEW = 5


def gathered(state: SignalState, requests: Impressions, size: int, rows: Callable[[list[str]], np.ndarray]) -> Ragged:
    """What `shortlists` chooses from: more than it needs, since some are read, gone or against the rules."""
    return state.gather(requests, size + size // 2, rows)


def shortlists(likely: Ragged, newest: Ragged, histories: Ragged, vectors: np.ndarray, size: int) -> Ragged:
    """Up to `size` distinct rows for each request: the likeliest, the newest, and of the rest those like its history.

    Args:
        likely: What was `gathered`, with `UNKNOWN` in the place of a row that may not be shown.
        newest: Likewise the `CURRENT` articles, the latest first.
        histories: Each reader's clicks.
        vectors: The news vectors.
        size: The longest list.
    """
    found, lengths = np.empty(len(likely) * size, np.int32), np.empty(len(likely), np.int64)
    _choose(_parts(likely), _parts(newest), _parts(histories.last(_HISTORY)), vectors, size, found, lengths)
    return Ragged.from_lengths(found[: lengths.sum()], lengths)


def similarities(log: Impressions, vectors: np.ndarray) -> np.ndarray:
    """Each candidate's `SIMILARITIES`: cosines with the latest clicks, or zeros for a reader who has none."""
    found = np.zeros((log.candidates.lengths.sum(), len(SIMILARITIES)), np.float32)
    _compare(_parts(log.candidates), _parts(log.histories.last(_HISTORY)), vectors, found)
    return found


def _parts(lists: Ragged) -> tuple[np.ndarray, ...]:
    return lists.values.astype(np.int32, copy=False), lists.starts.astype(np.int64), lists.stops.astype(np.int64)


@njit(cache=True, inline="always")
def _row(lists: tuple, number: int) -> np.ndarray:
    return lists[0][lists[1][number] : lists[2][number]]


@njit(cache=True, fastmath=True)
def _dot(first: np.ndarray, second: np.ndarray) -> np.float32:
    total = np.float32(0)
    for axis in range(len(first)):
        total += first[axis] * second[axis]
    return total


@njit(cache=True, fastmath=True)
def _directions(vectors: np.ndarray, rows: np.ndarray) -> np.ndarray:
    found = np.empty((len(rows), vectors.shape[1]), np.float32)
    for place in range(len(rows)):
        vector = vectors[rows[place]]
        scale = np.float32(1 / np.sqrt(_dot(vector, vector) + 1e-12))
        for axis in range(len(vector)):
            found[place, axis] = vector[axis] * scale
    return found


@njit(cache=True)
def _choose(
    likely: tuple,
    newest: tuple,
    histories: tuple,
    vectors: np.ndarray,
    size: int,
    found: np.ndarray,
    lengths: np.ndarray,
) -> None:
    used, share = 0, size // 8
    for request in range(len(lengths)):
        first, second = _row(likely, request), _row(newest, request)
        first, second = first[first != UNKNOWN], second[second != UNKNOWN]
        sure = size - 2 * share
        rows, seen = np.concatenate((first[:sure], second[:share], first[sure:], second[share:])), {np.int32(UNKNOWN)}
        count = 0
        for row in rows:
            if row not in seen:
                seen.add(row)
                rows[count], count = row, count + 1
        if count > size:
            taste, rest = _directions(vectors, _row(histories, request)).sum(axis=0), rows[size - share : count]
            likeness = np.array([_dot(taste, direction) for direction in _directions(vectors, rest)])
            rest[:], count = rest[np.argsort(-likeness, kind="mergesort")], size
        found[used : used + count], lengths[request], used = rows[:count], count, used + count


@njit(cache=True)
def _compare(candidates: tuple, histories: tuple, vectors: np.ndarray, found: np.ndarray) -> None:
    place = 0
    for request in range(len(candidates[1])):
        read = _directions(vectors, _row(histories, request)[::-1].copy())
        for direction in _directions(vectors, _row(candidates, request)):
            for back in range(len(read)):
                cosine = _dot(read[back], direction)
                found[place, 0] += cosine * (back == 0)
                found[place, 1] += cosine * (back < _FEW) / min(len(read), _FEW)
                found[place, 2] += cosine / len(read)
                found[place, 3] = max(found[place, 3], cosine) if back else cosine
            place += 1
