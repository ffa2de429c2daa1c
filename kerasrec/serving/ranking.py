"""A model's scores for the articles of an index."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kerasrec.data.log import UNKNOWN, Articles, Impressions
from kerasrec.errors import KerasrecError
from kerasrec.features.features import USER
from kerasrec.layers import DotProduct, WithMask
from kerasrec.models.ranker import Ranker
from kerasrec.serving import retrieval
from kerasrec.serving.activity import Activity
from kerasrec.serving.index import ArticleIndex
from kerasrec.serving.logs import as_log
from kerasrec.serving.messages import Query, Reason
from kerasrec.serving.scorer import SHORT_LIST, FixedShapeScorer
from kerasrec.signals import NAMES

_REASONS = 3


class Ranking:
    """Joins a model, its encoded articles and the site's activity, and compiles every shape. It is not thread-safe.

    Attributes:
        users: The readers for whom the model's own vectors are used.
        context: The events' columns that the model reads.
    """

    def __init__(self, model: Ranker, articles: Articles, shortlist: int, clicks: bool) -> None:
        self.model, self.stages, self._shortlist = model, model.stages, shortlist
        self.scorer = FixedShapeScorer(model, shortlist)
        self.index = ArticleIndex(articles, self.scorer.encode_all(articles, first=True))
        self.activity = Activity(model.signals, self.index, clicks, model.negatives_drawn)
        self.users = set(getattr(model.features.get(USER), "known", ())) - {None}
        self.context = [feature.column for feature in model.features.of_requests if feature.name != USER]
        self._has_product = self.stages.is_dot or (bool(model.signals) and _holds_dot_product(model))

        self.activity.warm_up()
        now = self.activity.clock(None)
        sizes = (shortlist, shortlist + 1) if self.stages.listwise else (SHORT_LIST, SHORT_LIST + 1)
        for count in 1, 2:  # the pack for one reader, and the pack for many
            self.products([Query()] * count, now)
            for size in sizes:
                self.scores([Query()] * count, np.zeros(size, np.int32), now)
        self.activity.popularity(now)

    def is_cold(self, query: Query) -> bool:
        return query.user not in self.users and not len(self.index.known(query.ids))

    def trend(self, now: np.datetime64) -> np.ndarray:
        return retrieval.trend(self.index, self.activity.popularity(now), now)

    def scores(
        self, queries: Sequence[Query], rows: np.ndarray, now: np.datetime64, as_shown: bool = False
    ) -> np.ndarray:
        """`(queries, rows)`: the scores of a list that is shown as it is, or else of a part of the catalogue."""
        log = self._log(queries, rows, now)
        signals = self.activity.signals(log, as_shown) if self.model.signals else None
        scores = self._scored(log, signals).reshape(len(queries), -1)
        return scores if as_shown or signals is None else scores + retrieval.TREND_WEIGHT * self.trend(now)[rows]

    def products(self, queries: Sequence[Query], now: np.datetime64) -> Sequence[np.ndarray | None]:
        """Each user vector's dot product with every article, where that is the score, or all of it but the signals."""
        log = self._log(queries, np.zeros(0, np.int32), now)
        if not self._has_product:
            return [None] * len(queries)
        requests = self.model.requests(self._without_strangers(log))
        with self.scorer.lock:
            vectors = self.scorer.user_vectors(self.index.catalogue, requests, np.arange(len(log)))
        return list(vectors @ self.index.vectors.T)

    def estimates(self, query: Query, allowed: np.ndarray, now: np.datetime64) -> np.ndarray:
        """About what the model would give each allowed article, if the signals did not tell them apart."""

        def scores(rows: np.ndarray) -> np.ndarray:
            signals = np.zeros((len(rows), len(NAMES)), np.float32) if self.model.signals else None
            return self._scored(self._log([query], rows, now), signals)

        read = self.stages.of_articles(self.stages.scorer)
        history = self.index.known(query.ids)[-self.model.options.history_length :]
        return retrieval.estimates(self.index, read, scores, history, allowed, self._shortlist)

    def reasons(
        self, query: Query, rows: np.ndarray, places: np.ndarray, now: np.datetime64
    ) -> list[tuple[Reason, ...]]:
        """For the articles at `places` in the scored `rows`, the clicks whose removal lowers the score most."""
        articles = self.index.articles
        read = np.unique(self.index.known(query.ids)[-self.model.options.history_length :])
        if not self.stages.listwise:  # the other candidates make no difference
            rows, places = rows[places], np.arange(len(places))
        scores = self.scores([query, *map(query.without, articles.ids[read])], rows, now)[:, places]
        found = []
        for drops in (scores[0] - scores[1:]).T:
            strongest = [place for place in np.argsort(-drops, kind="stable")[:_REASONS] if drops[place] > 1e-5]
            found.append(
                tuple(Reason(articles.ids[read[i]], articles.titles[read[i]], float(drops[i])) for i in strongest)
            )
        return found

    def _log(self, queries: Sequence[Query], rows: np.ndarray, now: np.datetime64) -> Impressions:
        """The same candidates for each query."""
        if unread := [name for query in queries for name in query.context if name not in self.context]:
            read = ", ".join(self.context) or "none"
            raise KerasrecError(f"{self.model.name} does not read {unread[0]!r}. The context that it reads: {read}.")
        return as_log(self.index, queries, [rows] * len(queries), now, self.context)

    def _without_strangers(self, log: Impressions) -> Impressions:
        """The model is shared, so it still knows a reader who was forgotten here."""
        return replace(log, users=np.where([name in self.users for name in log.user_ids], log.users, UNKNOWN))

    def _scored(self, log: Impressions, signals: np.ndarray | None) -> np.ndarray:
        with self.scorer.lock:
            return self.scorer.scores(self.index.catalogue, self._without_strangers(log), signals)


def _holds_dot_product(model: Ranker) -> bool:
    """Whether the scorer reads the user encoder only through the product of its vector with the candidates'."""
    graph = model.stages.scorer.graph
    if model.stages.user.outputs.keys() - {"loss"} != {"user_vector"} or "user_vector" not in graph.inputs:
        return False
    user = id(graph.inputs["user_vector"])
    masked = [id(x.outputs[0]) for x in graph.downstream(["candidates"])[:1] if isinstance(x.operation, WithMask)]
    users = [node for node in graph.nodes if user in node.inputs]
    return all(isinstance(node.operation, DotProduct) and node.inputs == {user, *masked} for node in users)
