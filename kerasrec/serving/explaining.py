"""Why an article is in a list: the clicks whose removal lowers its score most."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import batched
from time import monotonic, sleep

import numpy as np

from kerasrec.serving.drafts import Draft
from kerasrec.serving.messages import Query, Reason, Recommendation
from kerasrec.serving.ranking import Ranking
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


def explained(
    results: list[Recommendation], draft: Draft, query: Query, ranking: Ranking, lock: Turns, now: np.datetime64
) -> list[Recommendation]:
    """A draft's results with their reasons. `lock` guards `ranking`, and is taken for a few clicks at a time."""
    if not (ranking.model and results):
        return results
    with lock:
        index = ranking.index
        read = index.known(query.ids)[-ranking.model.options.history_length :]
        read = np.unique(read[index.visible(read, now)])
        ids, titles = index.articles.ids[read], index.articles.titles[read]
    # Only to a listwise model do the other candidates make a difference.
    rows, places = (draft.rows, draft.chosen) if ranking.is_listwise else (draft.rows[draft.chosen], slice(None))
    drops = [np.zeros((0, len(results)), np.float32)]
    for some in batched(ids, HISTORIES - 1, strict=False):
        # The reader is scored again in each turn, since events may have come in between.
        queries = [query, *map(query.without, some)]
        with lock.patiently():
            scores = np.array(ranking.next_click(queries, [rows] * len(queries), ranking.activity.clock(now)))
        drops.append((scores[0] - scores[1:])[:, places])

    def reasons(own: np.ndarray) -> tuple[Reason, ...]:
        strongest = np.argsort(-own, kind="stable")[:_REASONS]
        return tuple(Reason(ids[i], titles[i], float(own[i])) for i in strongest if own[i] > 1e-5)

    return [replace(x, because=reasons(own)) for x, own in zip(results, np.concatenate(drops).T, strict=True)]
