"""What a log's clicks imply: each reader's history at any time, and the articles that were live then."""

import numpy as np

from kerasrec.data.log import UNKNOWN
from kerasrec.data.ragged import Ragged
from kerasrec.reading.options import ReadOptions

REMEMBERED = 500
"""None of a reader's latest clicks, up to this many, is drawn as a negative for them."""
_CHUNK = 1024


class Clicks:
    """Every click on a known article, by reader and then by time."""

    def __init__(self, users: np.ndarray, times: np.ndarray, articles: np.ndarray) -> None:
        known = (articles != UNKNOWN) & (users != UNKNOWN)
        self._moments, ranks = np.unique(times[known], return_inverse=True)
        keys = self._first_key(users[known]) + ranks
        order = np.argsort(keys, kind="stable")
        self._keys, self._articles = keys[order], articles[known][order]

    def before(self, users: np.ndarray, times: np.ndarray) -> Ragged:
        """Each reader's clicks strictly before each time, as windows on one list."""
        first = self._first_key(users)
        last = first + np.searchsorted(self._moments, times)
        order = np.argsort(last)  # searching in order stays in the processor's cache
        bounds = np.empty((2, len(users)), np.int64)
        bounds[:, order] = np.searchsorted(self._keys, [first[order], last[order]])
        return Ragged(self._articles, *bounds)

    def _first_key(self, users: np.ndarray) -> np.ndarray:
        return users.astype(np.int64) * (len(self._moments) + 1)


def draw_candidates(
    times: np.ndarray, clicked: np.ndarray, read: Ragged, published: np.ndarray, options: ReadOptions
) -> tuple[Ragged, np.ndarray]:
    """Gives each click a list of candidates: its own article and, drawn evenly, others that were live at the time.

    Args:
        times: When each click happened.
        clicked: Each click's article.
        read: For each click, the articles that its reader has clicked so far.
        published: When each article was published.
        options: How many to draw, and how long an article stays live after it is published or clicked.

    Returns:
        The lists in catalogue order, so that a place says nothing about the click, and a label beside each value.
        A click with nothing to draw from is alone in its list. The draw is the same in every run.
    """
    rng = np.random.default_rng(0)
    wanted, size = options.drawn_negatives, len(published)
    articles, starts, ends = _live_spans(times, clicked, published, options.live_hours)
    read = read.last(REMEMBERED)
    order = np.argsort(times, kind="stable")
    values, labels, rows, lengths = [], [], [], []
    pool, opened = np.empty(0, np.int64), 0
    for start in range(0, len(order), _CHUNK):
        chunk = order[start : start + _CHUNK]
        previously, opened = opened, int(np.searchsorted(starts, times[chunk[-1]]))
        pool = np.r_[pool, previously:opened]
        pool = rng.permutation(pool[ends[pool] >= times[chunk[0]]])
        width = 2 * wanted
        # Each click looks along the shuffled pool from a place of its own, and again further if it finds too few.
        while len(chunk):
            width = min(width, len(pool))
            spans = pool.take(
                rng.integers(2**31, size=(len(chunk), 1)) % max(len(pool), 1) + np.arange(width), mode="wrap"
            )
            drawn, own, now, past = articles[spans], clicked[chunk, None], times[chunk, None], read.take(chunk)
            usable = (starts[spans] < now) & (now <= ends[spans]) & (drawn != own)
            usable &= ~_among(np.arange(len(chunk))[:, None] * size + drawn, past.owners() * size + past.flat())
            usable &= usable.cumsum(axis=1) <= wanted
            done = (usable.sum(axis=1) == wanted) | (width == len(pool))
            lists = np.sort(np.hstack([own, np.where(usable, drawn, size)])[done], axis=1)
            filled = lists < size
            values.append(lists[filled])
            labels.append((lists == own[done])[filled])
            lengths.append(filled.sum(axis=1))
            rows.append(chunk[done])
            chunk, width = chunk[~done], 4 * width
    lists_found = Ragged.from_lengths(np.concatenate(values), np.concatenate(lengths))
    return lists_found.take(np.argsort(np.concatenate(rows))), np.concatenate(labels)


def _live_spans(
    times: np.ndarray, clicked: np.ndarray, published: np.ndarray, hours: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Articles with the spans `(start, end]` in which they are live, by start. One article's spans never overlap."""
    window = np.timedelta64(round(hours * 3600e6), "us")
    dated, known = np.flatnonzero(~np.isnat(published)), clicked != UNKNOWN
    articles, moments = np.r_[dated, clicked[known]].astype(np.int32), np.r_[published[dated], times[known]]
    order = np.lexsort((moments, articles))
    articles, moments = articles[order], moments[order]
    opens = np.ones(len(order), bool)
    opens[1:] = (np.diff(articles) != 0) | (np.diff(moments) > window)
    order = np.argsort(moments[opens], kind="stable")
    return articles[opens][order], moments[opens][order], moments[np.roll(opens, -1)][order] + window


def _among(keys: np.ndarray, others: np.ndarray) -> np.ndarray:
    """`np.isin`, which is several times slower at these sizes."""
    others = np.r_[np.sort(others), np.iinfo(np.int64).max]
    return others[np.searchsorted(others, keys)] == keys
