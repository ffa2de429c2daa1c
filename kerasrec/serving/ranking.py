"""A model's candidates among the articles of an index, and its scores for them."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from kerasrec.batching.next_clicks import features
from kerasrec.batching.shortlists import CURRENT, gathered, shortlists
from kerasrec.data.log import UNKNOWN, Articles, Impressions
from kerasrec.data.ragged import Ragged
from kerasrec.errors import KerasrecError
from kerasrec.features.encoded import Catalogue
from kerasrec.features.features import USER
from kerasrec.models.ranker import Ranker
from kerasrec.serving import retrieval
from kerasrec.serving.activity import Activity
from kerasrec.serving.index import ArticleIndex
from kerasrec.serving.logs import as_log
from kerasrec.serving.messages import Query
from kerasrec.serving.scorer import SHORT_LIST, FixedShapeScorer

type Allows = Callable[[np.ndarray], np.ndarray]

_NONE = np.zeros(0, np.int32)
_AS_SHOWN = 32
"""The shortlist of a model that reads signals and has no next-click scorer. It has learned which of the articles that
were *shown* gets the click, and has never seen a stale one lose, so it is offered only the likeliest."""


class Ranking:
    """Joins a model, its encoded articles and the site's activity, and compiles every shape. It is not thread-safe.

    With no model, the most read articles come first.

    Attributes:
        users: The readers for whom the model's own vectors are used.
        context: The events' columns that the model reads.
    """

    def __init__(self, model: Ranker | None, articles: Articles, shortlist: int, clicks: bool) -> None:
        self._model, signals = model, model.signals if model else None
        self._next_click = model.next_click if model and clicks else None
        self._shortlist = min(shortlist, _AS_SHOWN) if signals and not self._next_click else shortlist
        self.scorer = FixedShapeScorer(model, shortlist) if model else None
        self.index = ArticleIndex(articles, self.encode(articles, first=True))
        self.activity = Activity(signals, self.index, clicks, bool(model and model.negatives_drawn))
        self.users = set(getattr(model and model.features.get(USER), "known", ())) - {None}
        self.context = model.context if model else []
        self._typical = self.index.directions(np.arange(0, len(self.index), len(self.index) // 1000 + 1)).mean(axis=0)

        self.activity.warm_up()
        now = self.activity.clock(self.activity.state.until)
        self.next_click([Query()], self.shortlists([Query()], now, [lambda rows: rows >= 0], 1), now)
        sizes = (shortlist, shortlist + 1) if model and model.stages.listwise else (SHORT_LIST, SHORT_LIST + 1)
        for count in 1, 2:  # the pack for one reader, and the pack for many
            for size in sizes:
                self.scores([Query()] * count, np.zeros(size, np.int32), now)

    @property
    def model(self) -> Ranker | None:
        return self._model

    @property
    def is_listwise(self) -> bool:
        """Whether a score of `next_click` may depend on the other rows."""
        return bool(self._model and self._model.stages.listwise and not self._next_click)

    def encode(self, articles: Articles, first: bool = False) -> Catalogue:
        if self.scorer:
            return self.scorer.encode_all(articles, first)
        return Catalogue(len(articles), {"news": np.zeros((len(articles), 1), np.float32)})

    def is_cold(self, query: Query) -> bool:
        return query.user not in self.users and not len(self.index.known(query.ids))

    def scores(self, queries: Sequence[Query], rows: np.ndarray, now: np.datetime64) -> np.ndarray:
        """`(queries, rows)`: the scores of a list that is shown as it is."""
        return self._scored(self._log(queries, [rows] * len(queries), now)).reshape(len(queries), -1)

    def shortlists(
        self, queries: Sequence[Query], now: np.datetime64, allows: Sequence[Allows], least: int
    ) -> list[np.ndarray]:
        """The rows that each list is chosen from: current articles, or older ones too if fewer than `least` are."""
        index, size, log = self.index, max(self._shortlist, least), self._log(queries, [_NONE] * len(queries), now)
        likely, newest = gathered(self.activity.state, log, size, index.rows), index.newest(size, now)
        current = newest[now - index.articles.published[newest] < CURRENT]
        pools = [likely[i] for i in range(len(queries))], [current] * len(queries)
        first, second = (Ragged.joined(list(map(_allowed, pool, allows, strict=True))) for pool in pools)
        found, lists = shortlists(first, second, log.histories, index.vectors, size), []
        for i, allow in enumerate(allows):
            rows = found[i]
            if len(rows) < least and 2 * len(newest) >= min(2 * size, len(index)):  # the dates are not a stray few
                rows = np.r_[rows, np.setdiff1d(_allowed(newest, allow), rows, assume_unique=True)][:size]
            if len(rows) < least:
                allowed = allow(np.arange(len(index)))
                allowed[rows] = False
                rows = np.r_[rows, retrieval.best(self._matches(queries[i], allowed, now), allowed, size - len(rows))]
            lists.append(rows.astype(np.int32))
        return lists

    def next_click(self, queries: Sequence[Query], lists: Sequence[np.ndarray], now: np.datetime64) -> list[np.ndarray]:
        """The scores by which `recommend` orders each query's rows."""
        log = self._log(queries, lists, now)
        if self._next_click:
            scores = self._next_click(features(self.activity.state, log, self.index.vectors))
        else:
            scores = self._scored(log)
        found = np.split(scores, log.candidates.stops[:-1])
        if self._model and not self._model.signals:
            return [
                self._appeal(x, now) if self.is_cold(q) else y for q, x, y in zip(queries, lists, found, strict=True)
            ]
        return found

    def _appeal(self, rows: np.ndarray, now: np.datetime64) -> np.ndarray:
        """For a reader of whom a text model knows nothing: the much clicked, the new, and failing those the typical."""
        days = (now - self.index.articles.published[rows]) / np.timedelta64(1, "D")
        newness, typical = np.nan_to_num(1 / (1 + np.abs(days))), self.index.directions(rows) @ self._typical
        return (np.log1p(self.activity.click_speed(rows, now)) + newness + typical / 100).astype(np.float32)

    def _matches(self, query: Query, allowed: np.ndarray, now: np.datetime64) -> np.ndarray:
        """About how well every allowed article suits a reader. This scans the catalogue."""
        model, index, history = self._model, self.index, self.index.known(query.ids)
        if not (model and self.scorer):
            return np.arange(len(index))
        if self.is_cold(query) or (model.signals and not len(history)):
            return index.likeness(np.arange(0, len(index), len(index) // 1000 + 1))
        history = history[-model.options.history_length :]
        if model.signals:
            return index.likeness(history) + index.nearest(history)
        if model.stages.is_dot:
            requests = model.requests(self._without_strangers(self._log([query], [_NONE], now)))
            with self.scorer.lock:
                return index.vectors @ self.scorer.user_vectors(index.catalogue, requests, np.arange(1))[0]
        read = model.stages.of_articles(model.stages.scorer)
        return retrieval.estimates(
            index, read, lambda rows: self.scores([query], rows, now)[0], history, allowed, self._shortlist
        )

    def _log(self, queries: Sequence[Query], lists: Sequence[np.ndarray], now: np.datetime64) -> Impressions:
        if self._model and (
            unread := [name for query in queries for name in query.context if name not in self.context]
        ):
            read = ", ".join(self.context) or "none"
            raise KerasrecError(f"{self._model.name} does not read {unread[0]!r}. The context that it reads: {read}.")
        return as_log(self.index, queries, lists, now, self.context, self.activity.state.context.page)

    def _without_strangers(self, log: Impressions) -> Impressions:
        """The model is shared, so it still knows a reader who was forgotten here."""
        return replace(log, users=np.where([name in self.users for name in log.user_ids], log.users, UNKNOWN))

    def _scored(self, log: Impressions) -> np.ndarray:
        if not (self._model and self.scorer):
            return self.activity.click_speed(log.candidates.values, log.times[0])
        signals = self.activity.signals(log) if self._model.signals else None
        with self.scorer.lock:
            return self.scorer.scores(self.index.catalogue, self._without_strangers(log), signals)


def _allowed(rows: np.ndarray, allows: Allows) -> np.ndarray:
    known = rows[rows != UNKNOWN]
    return known[allows(known)]
