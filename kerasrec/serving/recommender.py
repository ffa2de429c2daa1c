"""A model and a catalogue, ready to answer for one reader at a time."""

import os
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

import kerasrec
from kerasrec.data.log import FIELDS, UNKNOWN, Articles, Impressions
from kerasrec.errors import KerasrecError
from kerasrec.models.ranker import Ranker
from kerasrec.reading.options import MAX_CANDIDATES
from kerasrec.serving import retrieval
from kerasrec.serving.logs import ArticlesLike, as_articles
from kerasrec.serving.messages import Event, History, Query, Recommendation, Time, as_id, as_ids, as_time, coerce
from kerasrec.serving.ranking import Ranking
from kerasrec.serving.rules import COLD_DIVERSITY, MOST_RESULTS, SHORTLIST, Rules, best, choose
from kerasrec.serving.scorer import HISTORIES


class Recommender:
    """Recommends and ranks with any kerasrec model. Articles are encoded once, and all compiling is done up front.

    Threads may share a recommender. It leaves the model as it is; make a new one after training the model further.

    Args:
        model: A model, a `.keras` file or a preset's name.
        articles: `data.articles`, a table as `kerasrec.read_articles` takes it, or a list of dicts.
        shortlist: How many articles `recommend` scores exactly, where one dot product cannot score them all.
        clicks: Whether the events given to `observe` report clicks. If not, signals count views alone.

    Attributes:
        columns: The articles' columns that the model reads.

    Example:
        >>> recommender = Recommender(model, data.articles)
        >>> articles = recommender.recommend(["N4", "N10"], k=5, max_per_category=1)
        >>> len({article.category for article in articles})
        5
    """

    def __init__(
        self,
        model: Ranker | str | os.PathLike[str],
        articles: ArticlesLike,
        *,
        shortlist: int = SHORTLIST,
        clicks: bool = True,
    ) -> None:
        self._shortlist, articles = _count(shortlist, "shortlist", MAX_CANDIDATES), as_articles(articles)
        self.model = kerasrec.load(os.fspath(model)) if isinstance(model, str | os.PathLike) else model
        if not isinstance(self.model, Ranker):
            raise KerasrecError(f"A recommender needs a model of kerasrec, not {type(model).__name__}.")
        self.columns = [name for feature in self.model.features.of_articles for name in feature.columns]
        self._further = [name for name in self.columns if name not in FIELDS]
        self._ranking, self._lock = Ranking(self.model, articles, self._shortlist, clicks), threading.Lock()
        self._index, self._activity = self._ranking.index, self._ranking.activity

    def __len__(self) -> int:
        return len(self._index)

    def __contains__(self, article: str) -> bool:
        return bool(len(self._index.known([as_id(article, "article")])))

    @property
    def articles(self) -> Articles:
        """The catalogue, with what was added, and without its further columns."""
        return self._index.articles

    def published(self, article: str) -> np.datetime64:
        """A known article's time of publication, or `NaT`."""
        return self.articles.published[self._row(article)[0]]

    def recommend(
        self,
        history: History = (),
        k: int = 10,
        *,
        user: str | None = None,
        context: Mapping[str, Any] | None = None,
        explain: bool = False,
        time: Time | None = None,
        **rules: Any,
    ) -> list[Recommendation]:
        """The catalogue's best `k` articles for a reader, or as many as the rules allow.

        Args:
            history: The articles that the reader clicked, oldest first. Each is an id, or `{"id": ..., "time": ...}`;
                with no time, the click was just now. Unknown ones are passed over.
            k: The length of the list.
            user: The reader's id, if they have one.
            context: The events' columns that the model reads, such as `{"device": "app"}`. A missing one is unknown.
            explain: Fill in `because`: the articles of the history whose removal lowers the score most.
            time: When the list is shown. The default is now.
            **rules: Fields of `kerasrec.serving.rules.Rules`.
        """
        query = Query(history, user, context=context or {})
        return self.recommend_batch([query], k, explain=explain, time=time, **rules)[0]

    def recommend_batch(
        self,
        readers: Iterable[Query | Mapping[str, Any]],
        k: int = 10,
        *,
        explain: bool = False,
        time: Time | None = None,
        **rules: Any,
    ) -> list[list[Recommendation]]:
        """What `recommend` gives each of many readers, who are dicts with any of `history`, `user` and `context`."""
        everyone, k = [coerce(Query, reader) for reader in readers], _count(k, "k", MOST_RESULTS)
        checked, time, lists = coerce(Rules, rules), as_time(time), []
        for start in range(0, len(everyone), HISTORIES):
            with self._lock:  # released between packs, so that other threads get a turn
                some, now = everyone[start : start + HISTORIES], self._activity.clock(time)
                for query, match in zip(some, self._ranking.products(some, now), strict=True):
                    lists.append(self._recommend(query, match, k, checked, explain, now))
        return lists

    def rank(
        self,
        candidates: Sequence[str],
        history: History = (),
        *,
        user: str | None = None,
        context: Mapping[str, Any] | None = None,
        time: Time | None = None,
    ) -> list[Recommendation]:
        """All the candidates, best first, with the scores of `kerasrec.score`. An unknown one scores `-inf`."""
        ids, query = as_ids(candidates, "candidates"), Query(history, user, context=context or {})
        if len(ids) > (most := self._ranking.scorer.longest_list if self.model.stages.listwise else MAX_CANDIDATES):
            raise KerasrecError(f"{self.model.name} ranks up to {most:,} candidates at once, not {len(ids):,}.")
        if not ids:
            return []
        with self._lock:
            rows, now = self._index.rows(ids), self._activity.clock(time)
            scores = self._ranking.scores([query], rows, now, as_shown=True)[0]
            order = np.argsort(-scores, kind="stable")
            return self._results(rows[order], scores[order], [ids[place] for place in order])

    def similar(self, article: str, k: int = 10, *, time: Time | None = None, **rules: Any) -> list[Recommendation]:
        """The `k` other articles whose news vectors have the highest cosine with this one's, under the same rules."""
        k, checked = _count(k, "k", MOST_RESULTS), coerce(Rules, rules)
        with self._lock:
            row = self._row(article)
            pins, allowed = checked.admit(self._index, row, self._activity.clock(time))
            cosines = self._index.likeness(row)
            rows = np.concatenate([pins, best(cosines, allowed, *self._pool(k, checked, len(pins)))])
            chosen = choose(self._index, rows, cosines[rows], len(pins), k, checked)
            return self._results(rows[chosen], cosines[rows[chosen]], pins=len(pins))

    def add_articles(self, articles: ArticlesLike) -> None:
        """Makes articles available at once, with no training. One whose id is known takes the old one's place."""
        with self.adding(articles):
            pass

    @contextmanager
    def adding(self, articles: ArticlesLike) -> Iterator[None]:
        """`add_articles` in two steps: a bad article is refused on entry, and all are added if the block succeeds."""
        articles = as_articles(articles, self._further)
        encoded = self._ranking.scorer.encode_all(articles)  # the slow part, during which requests go on
        yield
        with self._lock:
            self._activity.mark_stale(self._index.put(articles, encoded))

    def observe(self, events: Iterable[Event | Mapping[str, Any]] | Impressions) -> None:
        """Counts what readers were shown and clicked, for `live_ranker` and for readers who have no history.

        An event is a dict of the fields of `kerasrec.serving.messages.Event`. Time only moves forward: an event that is
        older than one of an earlier call counts as if it had happened together with that one.
        """
        if isinstance(events, Impressions):
            with self._lock:
                self._activity.state.observe(events)
            return
        checked = [coerce(Event, event) for event in events]
        with self._lock:
            self._activity.observe(checked)

    def stamp(self, events: Sequence[Event]) -> list[Event]:
        """The events in the order and with the times that `observe` would give them now."""
        return self._activity.stamp(events)

    def forget(self, user: str) -> None:
        """Treats a reader as a stranger from now on. `kerasrec forget` removes them from the model's file."""
        name = as_id(user, "user")
        with self._lock:
            self._ranking.users.discard(name)
            self._activity.state.forget(name)

    def shortlist_recall(
        self, readers: Iterable[Query | Mapping[str, Any]], k: int = 10, *, time: Time | None = None
    ) -> float:
        """The share of the readers' best `k` unread articles, by exact scores for all, that `recommend` finds.

        This is slow. A listwise model scores the catalogue as one list, for which it compiles a shape.
        """
        found: list[bool] = []
        for query in (coerce(Query, reader) for reader in readers):
            (listed,) = self.recommend_batch([query], k, time=time, diversity=0)
            with self._lock:
                now = self._activity.clock(time)
                _, allowed = Rules().admit(self._index, self._index.known(query.ids), now)
                if listed and not self._ranking.is_cold(query):
                    rows = np.flatnonzero(allowed)
                    exact = rows[np.argsort(-self._ranking.scores([query], rows, now)[0], kind="stable")[:k]]
                    found.extend(np.isin(exact, self._index.rows(article.id for article in listed)))
        if not found:
            raise KerasrecError("The recall needs a reader with a history, and articles that they have not read.")
        return float(np.mean(found))

    def _recommend(
        self, query: Query, match: np.ndarray | None, k: int, rules: Rules, explain: bool, now: np.datetime64
    ) -> list[Recommendation]:
        index, ranking, cold = self._index, self._ranking, self._ranking.is_cold(query)
        if cold and rules.diversity is None:
            rules = replace(rules, diversity=COLD_DIVERSITY)
        pins, allowed = rules.admit(index, index.known(query.ids), now)
        pins, has_signals = pins[:k], bool(self.model.signals)
        count, sections, cap = self._pool(k, rules, len(pins))
        match = ranking.estimates(query, allowed, now) if match is None else match
        if cold or has_signals:
            appeal = retrieval.general_appeal(index, match, ranking.trend(now))
        if has_signals:
            rows = retrieval.live_shortlist(index, match, appeal, allowed, count, cap)
        else:
            match = appeal if cold else match
            rows = best(match, allowed, count, sections, cap)
        if not len(rows := np.concatenate([pins, rows])):
            return []
        rescored = has_signals or not (cold or self.model.stages.is_dot)
        scores = ranking.scores([query], rows, now)[0] if rescored else match[rows]
        chosen = np.array(choose(index, rows, scores, len(pins), k, rules))
        results = self._results(rows[chosen], scores[chosen], pins=len(pins))
        if not (explain and len(index.known(query.ids))):
            return results
        reasons = ranking.reasons(query, rows, chosen, now)
        return [replace(result, because=because) for result, because in zip(results, reasons, strict=True)]

    def _pool(self, k: int, rules: Rules, pins: int) -> tuple[int, np.ndarray, int | None]:
        """The last arguments of `best`, for a pool in which the rules find enough categories to fill the list."""
        size, most = max(self._shortlist, k), min(rules.max_per_category or k, k)
        share = min(most / k, 0.25 if rules.diversity else 1)
        return size - min(pins, k), self._index.sections, max(int(size * share), most) if share < 1 else None

    def _row(self, article: str) -> np.ndarray:
        if not len(row := self._index.known([as_id(article, "article")])):
            raise KerasrecError(f"There is no article {article!r}.")
        return row

    def _results(
        self, rows: np.ndarray, scores: np.ndarray, ids: Sequence[str] | None = None, pins: int = 0
    ) -> list[Recommendation]:
        articles = self._index.articles
        texts = (np.where(rows == UNKNOWN, "", column[rows]) for column in (articles.titles, articles.categories))
        columns = ids or articles.ids[rows], scores.tolist(), *texts, (np.arange(len(rows)) < pins).tolist()
        return [Recommendation(*values) for values in zip(*columns, strict=True)]


def _count(value: Any, name: str, most: int) -> int:
    if not isinstance(value, Integral) or not 1 <= int(value) <= most:
        raise KerasrecError(f"{name} must be a whole number from 1 to {most:,}, not {value!r}.")
    return int(value)
