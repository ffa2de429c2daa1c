"""A recommender whose additions outlast the process."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from kerasrec.data.log import FIELDS
from kerasrec.errors import KerasrecError
from kerasrec.serving.logs import as_articles
from kerasrec.serving.messages import Event, as_time
from kerasrec.serving.store import Store

if TYPE_CHECKING:
    from kerasrec.serving.recommender import Recommender

_REPLAYED = np.timedelta64(14, "D")  # seven of the signals' longest half-lives: older events have faded below 1%


class Service:
    """Brings a recommender up to date with a store, and keeps the two in step.

    A write is checked, then stored, then applied. So the store holds nothing that could stop the next start, and the
    recommender nothing that a crash would lose.
    """

    def __init__(self, recommender: Recommender, store: Store) -> None:
        self.recommender, self._store = recommender, store
        self._writing = threading.Lock()  # both must see the writes in one order
        if len(articles := store.articles()):
            recommender.add_articles(articles)
        since, signals = as_time(None) - _REPLAYED, recommender.model.signals
        if signals and signals.until is not None:  # a model that was trained later has counted the earlier events
            since = max(since, signals.until)
        for events in store.events(since):
            recommender.observe(events)

    def add_articles(self, rows: Sequence[Mapping[str, Any]]) -> int:
        """Returns the number of distinct articles. With no time, a new one gets now and a known one keeps its own."""
        model, read = self.recommender.model.name, self.recommender.columns
        for fields in rows:
            if unread := fields.keys() - {"id", *FIELDS, *read}:
                raise KerasrecError(f"{model} does not read an article's {min(unread)!r}. It reads {', '.join(read)}.")
            if "title" in read and not fields.get("title"):
                raise KerasrecError(f"{model} reads titles, and article {fields.get('id')!r} has none.")
        articles = as_articles([{**row, "published": row.get("published") or ""} for row in rows])
        with self._writing:
            for row in np.flatnonzero(np.isnat(articles.published)):
                name = articles.ids[row]
                articles.published[row] = (
                    self.recommender.published(name) if name in self.recommender else as_time(None)
                )
            with self.recommender.adding(articles):
                self._store.add_articles(articles)
        return len(articles)

    def observe(self, events: Sequence[Event]) -> None:
        with self._writing:
            # The signals' clock cannot go back, so one client's wrong date would otherwise freeze it.
            now = as_time(None)
            stamped = self.recommender.stamp([replace(event, time=min(as_time(event.time), now)) for event in events])
            self._store.add_events(stamped)
            self.recommender.observe(stamped)

    def forget(self, user: str) -> int:
        with self._writing:
            self.recommender.forget(user)
            return self._store.forget(user)
