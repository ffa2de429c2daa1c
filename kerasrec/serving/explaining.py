"""Why an article is in a list: the clicks whose removal lowers its score most."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from itertools import batched
from time import monotonic, sleep

import numpy as np

from kerasrec.serving.messages import Query, Reason
from kerasrec.serving.scorer import HISTORIES

_REASONS = 3
_REST = 4  # times as long as a turn took, so that explaining holds a busy recommender for a fifth of the time


class Turns:
    """A lock, with a way to take it for work that can wait."""

    def __init__(self) -> None:
        self._lock, self._patient = threading.Lock(), threading.Lock()
        self._asker = 0  # the last thread to ask since the last patient turn

    def __enter__(self) -> None:
        self._asker = threading.get_ident()
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    @contextmanager
    def patiently(self) -> Iterator[None]:
        """One such turn at a time, and after each a rest if another thread has asked for the lock."""
        with self._patient:
            with self._lock:
                start = monotonic()
                yield
                taken = monotonic() - start
            asker, self._asker = self._asker, 0
            if asker not in (0, threading.get_ident()):
                sleep(_REST * taken)


def reasons(
    query: Query,
    clicks: dict[str, str],
    score: Callable[[Sequence[Query]], np.ndarray],
    turn: Callable[[], AbstractContextManager[None]],
) -> list[tuple[Reason, ...]]:
    """The strongest reasons for each article of a list.

    Args:
        query: The reader.
        clicks: The title, by id, of each article that may be a reason. There is at least one.
        score: Gives the list's scores for each of some readers, as `(readers, articles)`.
        turn: Is entered around each call of `score`.
    """
    ids, parts = list(clicks), []
    for some in batched(ids, HISTORIES - 1, strict=False):
        # The reader is scored again in each turn, since events may have come in between.
        queries = [query, *map(query.without, some)]
        with turn():
            scores = score(queries)
        parts.append(scores[0] - scores[1:])
    found = []
    for drops in np.concatenate(parts).T:
        strongest = [place for place in np.argsort(-drops, kind="stable")[:_REASONS] if drops[place] > 1e-5]
        found.append(tuple(Reason(ids[place], clicks[ids[place]], float(drops[place])) for place in strongest))
    return found
