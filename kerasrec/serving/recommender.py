"""A model and a catalogue, ready to answer for one reader at a time."""

import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

import kerasrec
from kerasrec.data.log import UNKNOWN, Articles, Impressions
from kerasrec.errors import KerasrecError
from kerasrec.models.ranker import Ranker
from kerasrec.reading.options import MAX_CANDIDATES
from kerasrec.serving import retrieval
from kerasrec.serving.activity import Activity, as_log
from kerasrec.serving.engine import HISTORIES, Engine
from kerasrec.serving.messages import Event, Reader, Reason, Recommendation, Time, as_id, as_ids, as_time, coerce
from kerasrec.serving.rules import COLD_DIVERSITY, MOST_RESULTS, SHORTLIST, Rules, best, choose
from kerasrec.serving.shelf import ArticlesLike, Shelf, as_articles

_REASONS = 3


class Recommender:
    """Recommends and ranks with any kerasrec model. Articles are encoded once, and all compiling is done up front.

    Threads may share a recommender. It leaves the model as it is; make a new one after training the model further.

    Args:
        model: A model, a `.keras` file or a preset's name.
        articles: `data.articles`, a table as `kerasrec.read_articles` takes it, or a list of dicts.
        shortlist: How many articles `recommend` scores exactly, where one dot product cannot score them all.
        clicks: Whether the events given to `observe` report clicks. If not, `live_ranker` ranks from views alone.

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
        self._engine, self._lock = Engine(self.model, shortlist), threading.Lock()
        self._shelf = Shelf(articles, self._engine.encode(articles, first=True))
        self._activity = Activity(self.model.signals, self._shelf, clicks, self.model.negatives_drawn)
        readers = np.array(self.model.lexicon.tables.get("user", ()), object)
        self._users = dict(zip(readers, self.model.lexicon.rows("user", readers).tolist(), strict=True))

        self._activity.rehearse()
        now = self._activity.clock(None)
        for count in 1, 2:  # the pack for one reader, and the pack for many
            self._matches([Reader()] * count, now)
            self._scores([Reader()] * count, np.zeros(1, np.int32), now)
        self._activity.heat(now)

    def __len__(self) -> int:
        return len(self._shelf)

    def __contains__(self, article: str) -> bool:
        return bool(len(self._shelf.known([as_id(article, "article")])))

    @property
    def articles(self) -> Articles:
        """The catalogue, with what was added."""
        return self._shelf.articles

    def published(self, article: str) -> np.datetime64:
        """A known article's time of publication, or `NaT`."""
        return self.articles.published[self._row(article)[0]]

    def recommend(
        self,
        history: Sequence[str] = (),
        k: int = 10,
        *,
        user: str | None = None,
        explain: bool = False,
        time: Time | None = None,
        **rules: Any,
    ) -> list[Recommendation]:
        """The catalogue's best `k` articles for a reader, or as many as the rules allow.

        Args:
            history: The ids of the articles that the reader clicked, oldest first. Unknown ones are passed over.
            k: The length of the list.
            user: The reader's id, if they have one.
            explain: Fill in `because`: the articles of the history whose removal lowers the score most.
            time: When the list is shown. The default is now.
            **rules: Fields of `kerasrec.serving.rules.Rules`.
        """
        return self.recommend_batch([Reader(history, user)], k, explain=explain, time=time, **rules)[0]

    def recommend_batch(
        self,
        readers: Iterable[Reader | Mapping[str, Any]],
        k: int = 10,
        *,
        explain: bool = False,
        time: Time | None = None,
        **rules: Any,
    ) -> list[list[Recommendation]]:
        """What `recommend` gives each of many readers, who are dicts with a `history`, a `user` or both."""
        everyone, k = [coerce(Reader, reader) for reader in readers], _count(k, "k", MOST_RESULTS)
        checked, time, lists = coerce(Rules, rules), as_time(time), []
        for start in range(0, len(everyone), HISTORIES):
            with self._lock:  # released between packs, so that other threads get a turn
                some, now = everyone[start : start + HISTORIES], self._activity.clock(time)
                for reader, match in zip(some, self._matches(some, now), strict=True):
                    lists.append(self._recommend(reader, match, k, checked, explain, now))
        return lists

    def rank(
        self,
        candidates: Sequence[str],
        history: Sequence[str] = (),
        *,
        user: str | None = None,
        time: Time | None = None,
    ) -> list[Recommendation]:
        """All the candidates, best first, with the scores of `kerasrec.score`. An unknown one scores `-inf`."""
        ids, reader = as_ids(candidates, "candidates"), Reader(history, user)
        if len(ids) > (most := self._engine.longest_list if self._engine.listwise else MAX_CANDIDATES):
            raise KerasrecError(f"{self.model.name} ranks up to {most:,} candidates at once, not {len(ids):,}.")
        if not ids:
            return []
        with self._lock:
            rows, now = self._shelf.rows(ids), self._activity.clock(time)
            scores = self._scores([reader], rows, now, as_shown=True)[0]
            order = np.argsort(-scores, kind="stable")
            return self._results(rows[order], scores[order], [ids[place] for place in order])

    def similar(self, article: str, k: int = 10, *, time: Time | None = None, **rules: Any) -> list[Recommendation]:
        """The `k` other articles whose news vectors have the highest cosine with this one's, under the same rules."""
        k, checked = _count(k, "k", MOST_RESULTS), coerce(Rules, rules)
        with self._lock:
            row = self._row(article)
            pins, allowed = checked.admit(self._shelf, row, self._activity.clock(time))
            cosines = self._shelf.likeness(row)
            rows = np.concatenate([pins, best(cosines, allowed, *self._pool(k, checked, len(pins)))])
            chosen = choose(self._shelf, rows, cosines[rows], len(pins), k, checked)
            return self._results(rows[chosen], cosines[rows[chosen]], pins=len(pins))

    def add_articles(self, articles: ArticlesLike) -> None:
        """Makes articles available at once, with no training. One whose id is known takes the old one's place."""
        articles = as_articles(articles)
        encoded = self._engine.encode(articles)  # the slow part, during which requests go on
        with self._lock:
            self._activity.stir(self._shelf.put(articles, encoded))

    def observe(self, events: Iterable[Event | Mapping[str, Any]]) -> None:
        """Counts what readers were shown and clicked, for `live_ranker` and for readers who have no history.

        An event is a dict of the fields of `kerasrec.serving.messages.Event`. Time only moves forward: an event that is
        older than one of an earlier call counts as if it had happened together with that one.
        """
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
            self._users.pop(name, None)
            self._activity.state.forget(name)

    def shortlist_recall(
        self, readers: Iterable[Reader | Mapping[str, Any]], k: int = 10, *, time: Time | None = None
    ) -> float:
        """The share of the readers' best `k` unread articles, by exact scores for all, that `recommend` finds.

        This is slow. A listwise model scores the catalogue as one list, for which it compiles a shape.
        """
        found: list[bool] = []
        for reader in (coerce(Reader, reader) for reader in readers):
            listed = self.recommend(reader.history, k, user=reader.user, time=time, diversity=0)
            with self._lock:
                now = self._activity.clock(time)
                _, allowed = Rules().admit(self._shelf, self._shelf.known(reader.history), now)
                if listed and not self._is_cold(reader):
                    rows = np.flatnonzero(allowed)
                    exact = rows[np.argsort(-self._scores([reader], rows, now)[0], kind="stable")[:k]]
                    found.extend(np.isin(exact, self._shelf.rows(article.id for article in listed)))
        if not found:
            raise KerasrecError("The recall needs a reader with a history, and articles that they have not read.")
        return float(np.mean(found))

    def _recommend(
        self, reader: Reader, match: np.ndarray, k: int, rules: Rules, explain: bool, now: np.datetime64
    ) -> list[Recommendation]:
        shelf, engine, cold = self._shelf, self._engine, self._is_cold(reader)
        if cold and rules.diversity is None:
            rules = replace(rules, diversity=COLD_DIVERSITY)
        pins, allowed = rules.admit(shelf, shelf.known(reader.history), now)
        pins = pins[:k]
        count, sections, cap = self._pool(k, rules, len(pins))
        if cold or engine.listwise:
            appeal = retrieval.general_appeal(shelf, match, self._buzz(now))
        if engine.listwise:
            rows = retrieval.live_shortlist(shelf, match, appeal, allowed, count, cap)
        else:
            match = appeal if cold else match
            rows = best(match, allowed, count, sections, cap)
        if not len(rows := np.concatenate([pins, rows])):
            return []
        rescored = engine.listwise or (engine.per_candidate and not cold)
        scores = self._scores([reader], rows, now)[0] if rescored else match[rows]
        chosen = np.array(choose(shelf, rows, scores, len(pins), k, rules))
        results = self._results(rows[chosen], scores[chosen], pins=len(pins))
        return self._explained(results, reader, rows, chosen, now) if explain else results

    def _pool(self, k: int, rules: Rules, pins: int) -> tuple[int, np.ndarray, int | None]:
        """The last arguments of `best`, for a pool in which the rules find enough categories to fill the list."""
        size, most = max(self._shortlist, k), min(rules.max_per_category or k, k)
        share = min(most / k, 0.25 if rules.diversity else 1)
        return size - min(pins, k), self._shelf.sections, max(int(size * share), most) if share < 1 else None

    def _row(self, article: str) -> np.ndarray:
        if not len(row := self._shelf.known([as_id(article, "article")])):
            raise KerasrecError(f"There is no article {article!r}.")
        return row

    def _is_cold(self, reader: Reader) -> bool:
        return reader.user not in self._users and not len(self._shelf.known(reader.history))

    def _log(self, readers: Sequence[Reader], rows: np.ndarray, now: np.datetime64) -> tuple[Impressions, np.ndarray]:
        """The same candidates for each reader, and the readers' rows in the user table."""
        users = np.array([self._users.get(reader.user, 0) for reader in readers], np.int32)
        return as_log(self._shelf, readers, [rows] * len(readers), now), users

    def _matches(self, readers: Sequence[Reader], now: np.datetime64) -> np.ndarray:
        return retrieval.text_matches(self._engine, self._shelf, *self._log(readers, np.zeros(0, np.int32), now))

    def _scores(
        self, readers: Sequence[Reader], rows: np.ndarray, now: np.datetime64, as_shown: bool = False
    ) -> np.ndarray:
        """`(readers, rows)`: the scores of a list that is shown as it is, or else of a part of the catalogue."""
        log, users = self._log(readers, rows, now)
        signals = self._activity.signals(log, as_shown) if self.model.signals else None
        scores = self._engine.scores(self._shelf.catalogue, log, users, signals).reshape(len(readers), -1)
        return scores if as_shown or signals is None else scores + retrieval.BUZZ_WEIGHT * self._buzz(now)[rows]

    def _buzz(self, now: np.datetime64) -> np.ndarray:
        return retrieval.buzz(self._shelf, self._activity.heat(now), now)

    def _results(
        self, rows: np.ndarray, scores: np.ndarray, ids: Sequence[str] | None = None, pins: int = 0
    ) -> list[Recommendation]:
        articles = self._shelf.articles
        texts = (np.where(rows == UNKNOWN, "", column[rows]) for column in (articles.titles, articles.categories))
        columns = ids or articles.ids[rows], scores.tolist(), *texts, (np.arange(len(rows)) < pins).tolist()
        return [Recommendation(*values) for values in zip(*columns, strict=True)]

    def _explained(
        self, results: list[Recommendation], reader: Reader, rows: np.ndarray, places: np.ndarray, now: np.datetime64
    ) -> list[Recommendation]:
        """Gives reasons to the results, which stand at `places` in the scored `rows`."""
        if not len(history := self._shelf.known(reader.history)):
            return results
        articles = self._shelf.articles
        read = np.unique(history[-self._engine.history_length :])
        variants = [Reader(articles.ids[history[history != row]], reader.user) for row in (UNKNOWN, *read)]
        if not self._engine.listwise:  # the other candidates make no difference
            rows, places = rows[places], np.arange(len(places))
        scores = self._scores(variants, rows, now)[:, places]
        explained = []
        for result, drops in zip(results, (scores[0] - scores[1:]).T, strict=True):
            strongest = [place for place in np.argsort(-drops, kind="stable")[:_REASONS] if drops[place] > 1e-5]
            because = (Reason(articles.ids[read[i]], articles.titles[read[i]], float(drops[i])) for i in strongest)
            explained.append(replace(result, because=tuple(because)))
        return explained


def _count(value: Any, name: str, most: int) -> int:
    if not isinstance(value, Integral) or not 1 <= int(value) <= most:
        raise KerasrecError(f"{name} must be a whole number from 1 to {most:,}, not {value!r}.")
    return int(value)
