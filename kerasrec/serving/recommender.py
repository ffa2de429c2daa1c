"""A model and a catalogue, ready to answer for one reader at a time."""

import os
import threading
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import batched
from typing import Any, Literal, overload

import numpy as np

import kerasrec
from kerasrec.data.log import FIELDS, UNKNOWN, Articles, Impressions
from kerasrec.errors import KerasrecError
from kerasrec.models.ranker import Ranker
from kerasrec.reading.options import MAX_CANDIDATES
from kerasrec.serving.changes import as_changes
from kerasrec.serving.drafts import Draft, as_result
from kerasrec.serving.explaining import Turns, explained
from kerasrec.serving.lists import Request, make_lists
from kerasrec.serving.logs import ArticlesLike
from kerasrec.serving.messages import Event, History, Query, Recommendation, Time, as_id, as_ids, as_time, coerce
from kerasrec.serving.ranking import Ranking
from kerasrec.serving.rules import MOST_READ, MOST_RESULTS, Rules, as_count
from kerasrec.serving.scorer import HISTORIES
from kerasrec.serving.search import Search
from kerasrec.serving.similarity import fill_with_similar
from kerasrec.settings import SHORTLIST
from kerasrec.signals import SignalState

type Readers = Iterable[Query | Mapping[str, Any]]
type Outcome = list[Recommendation] | KerasrecError


class Recommender:
    """Recommends and ranks with any kerasrec model. Articles are encoded once, and all compiling is done up front.

    Threads may share a recommender. It leaves the model as it is; make a new one after training the model further.

    Args:
        model: A model, a `.keras` file, a preset's name, or `"most_read"`, which needs no model.
        articles: `data.articles`, a table as `kerasrec.read_articles` takes it, or a list of dicts.
        shortlist: How many articles a list is chosen from.
        clicks: Whether the events given to `observe` report clicks. If not, signals count views alone.
        attributes: The further columns that answers carry and filters read. The default is all but vectors and records.

    Attributes:
        name: The model's, or `most_read`.
        model: `None` for `most_read`.
        columns: The articles' columns that the model reads.
        context: The events' columns that it reads.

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
        attributes: Collection[str] | None = None,
    ) -> None:
        self._shortlist, self.model = as_count(shortlist, "shortlist", MAX_CANDIDATES), _as_model(model)
        self.name = self.model.name if self.model else MOST_READ
        features = self.model.features.of_articles if self.model else ()
        self.columns = [name for feature in features for name in feature.columns]
        self._further = [name for name in self.columns if name not in FIELDS]
        self._offered = None if attributes is None else as_ids(attributes, "attributes")
        changes = as_changes(articles, self._further, self._offered)
        self._ranking = Ranking(self.model, changes.articles, self._shortlist, clicks)
        self._index, self._activity = self._ranking.index, self._ranking.activity
        self._index.describe(np.arange(len(self._index)), changes)
        self.context, self.clicks = self._ranking.context, clicks
        self._lock, self._adding, self._search = Turns(), threading.Lock(), Search()

    def __len__(self) -> int:
        """The number of articles that were not taken down."""
        return len(self._index) - self._index.removed_count

    def __contains__(self, article: str) -> bool:
        return not self.unknown([article])

    def unknown(self, ids: Iterable[str], time: Time | None = None) -> list[str]:
        """Those of some articles that are not visible: absent, not yet published, expired or taken down."""
        names, now = list(dict.fromkeys(as_ids(ids, "ids"))), as_time(time)
        with self._lock:
            visible = self._index.visible(self._index.rows(names), now)
        return [name for name, shown in zip(names, visible.tolist(), strict=True) if not shown]

    @property
    def articles(self) -> Articles:
        """Every article that was given, visible or not, without the further columns."""
        return self._index.articles

    def has(self, article: str) -> bool:
        """Whether an article is one of `articles`. `in` tells whether it is visible now."""
        return bool(len(self._index.known([as_id(article, "article")])))

    def published(self, article: str) -> np.datetime64:
        """The time of publication of one of `articles`, or `NaT`."""
        with self._lock:
            if not self.has(article):
                raise KerasrecError(f"There is no article {article!r}.")
            return self.articles.published[self._index.rows([str(article)])[0]]

    @property
    def signals(self) -> SignalState:
        """A copy of what has been counted. Set it to go on from such a copy."""
        with self._lock:
            return self._activity.state.copy()

    @signals.setter
    def signals(self, state: SignalState) -> None:
        own = state.copy()
        with self._lock:
            self._activity.state = own

    def recommend(
        self,
        history: History = (),
        k: int = 10,
        *,
        user: str | None = None,
        article: str | None = None,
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
            article: The page being read. It counts as the last click.
            context: The events' columns that the model reads, such as `{"device": "app"}`. A missing one is unknown.
            explain: Fill in `because`: the articles of the history whose removal lowers the score most.
            time: When the list is shown. The default is now.
            **rules: Fields of `kerasrec.serving.rules.Rules`.
        """
        query = Query(history, user, context=context or {}, article=article)
        return self.recommend_batch([query], k, explain=explain, time=time, **rules)[0]

    @overload
    def recommend_batch(
        self, readers: Readers, k: int = 10, *, return_errors: Literal[False] = False, **options: Any
    ) -> list[list[Recommendation]]: ...

    @overload
    def recommend_batch(
        self, readers: Readers, k: int = 10, *, return_errors: Literal[True], **options: Any
    ) -> list[Outcome]: ...

    def recommend_batch(
        self,
        readers: Readers,
        k: int = 10,
        *,
        return_errors: bool = False,
        explain: bool = False,
        time: Time | None = None,
        **rules: Any,
    ) -> list[Any]:
        """What `recommend` gives each of many readers, who are scored together.

        A reader is a dict of any arguments of `recommend` but `time`, which win over those of this call. With
        `return_errors`, a reader's `KerasrecError` is returned in place of their list. The call takes as long as its
        explanations do, so a server should not put a request for one beside others.
        """
        usual, now = Request(Query(), k, coerce(Rules, rules), explain), as_time(time)

        def outcomes(some: Sequence[Any]) -> Sequence[Outcome]:
            try:
                return self._lists([usual.of(reader) for reader in some], now)
            except KerasrecError as error:
                if not return_errors:
                    raise
                return [error] if len(some) == 1 else [outcomes([reader])[0] for reader in some]

        return [outcome for some in batched(readers, HISTORIES, strict=False) for outcome in outcomes(some)]

    def rank(
        self,
        candidates: Sequence[str],
        history: History = (),
        *,
        user: str | None = None,
        article: str | None = None,
        context: Mapping[str, Any] | None = None,
        time: Time | None = None,
    ) -> list[Recommendation]:
        """The candidates, best first, with the scores of `kerasrec.score`.

        One that is not yet published, has expired or was taken down is left out. An unknown one scores `-inf`.
        """
        ids, now = as_ids(candidates, "candidates"), as_time(time)
        query = Query(history, user, context=context or {}, article=article)
        scorer = self._ranking.scorer
        if len(ids) > (most := scorer.longest_list if scorer and scorer.stages.listwise else MAX_CANDIDATES):
            raise KerasrecError(f"{self.name} ranks up to {most:,} candidates at once, not {len(ids):,}.")
        with self._lock:
            ids = self._index.not_withheld(ids, now)
            if not len(rows := self._index.rows(ids)):
                return []
            scores = self._ranking.scores([query], rows, self._activity.clock(now))[0]
            results = [
                Recommendation(name, -np.inf) if row == UNKNOWN else as_result(self._index, row, score)
                for name, row, score in zip(ids, rows.tolist(), scores.tolist(), strict=True)
            ]
        return sorted(results, key=lambda result: -result.score)

    def similar(self, article: str, k: int = 10, *, time: Time | None = None, **rules: Any) -> list[Recommendation]:
        """The `k` articles most like this one by the cosine of their news vectors, with a lead for fresh ones."""
        name, k, now = as_id(article, "article"), as_count(k, "k", MOST_RESULTS), as_time(time)
        checked = coerce(Rules, rules)
        with self._lock:
            if not self._index.visible(row := self._index.rows([name]), now):
                raise KerasrecError(f"There is no article {name!r}.")
            draft = Draft(self._index, checked, k, now, article=name)
            fill_with_similar(draft, self._index, self._activity, row[0], now)
            return draft.results()

    def search(self, text: str = "", k: int = 20, offset: int = 0, *, time: Time | None = None) -> list[Recommendation]:
        """The latest additions whose title or category holds every word of `text`, whatever the case and accents.

        An article whose id is `text` comes first. `offset` skips that many results. They have no score.
        """
        if not isinstance(text, str):
            raise KerasrecError(f"The search must be text, not {type(text).__name__}.")
        end, now = as_count(k, "k", MOST_RESULTS) + as_count(offset, "offset", 2**31, 0), as_time(time)

        def visible(rows: np.ndarray) -> np.ndarray:
            with self._lock:
                return self._index.visible(rows, now)

        rows = self._search.rows(text, lambda: self.articles, visible, end)
        with self._lock:
            named = self._index.rows([text.strip()])
            rows = list(dict.fromkeys([*named[self._index.visible(named, now)].tolist(), *rows]))
            return [as_result(self._index, row, np.nan) for row in rows[offset:end]]

    def add_articles(self, articles: ArticlesLike) -> None:
        """Makes articles available at once, with no training. They may have `expires` and any further fields.

        For a known id, what a dict leaves out or a table leaves empty stays as it was. `None` in a dict clears a field.
        """
        with self.adding(articles):
            pass

    @contextmanager
    def adding(self, articles: ArticlesLike) -> Iterator[None]:
        """`add_articles` in two steps: a bad article is refused on entry, and all are added if the block succeeds."""
        with self._adding:  # a correction builds on the one before
            changes = as_changes(articles, self._further, self._offered, self._index)
            encoded = self._ranking.encode(changes.articles)  # the slow part, during which requests go on
            yield
            with self._lock:
                rows = self._index.put(changes.articles, encoded)
                self._index.describe(rows, changes)
                self._search.note(rows)

    def remove(self, ids: Iterable[str]) -> None:
        """Takes articles down for good. They stay down even if they are added later, or again."""
        names = as_ids(ids, "ids")
        with self._lock:
            self._index.remove(names)

    def observe(self, events: Iterable[Event | Mapping[str, Any]] | Impressions) -> None:
        """Counts what readers were shown and clicked, for `live_ranker` and for readers who have no history.

        An event is a dict of the fields of `kerasrec.serving.messages.Event`. Time only moves forward: an event that is
        older than one of an earlier call counts as if it had happened together with that one.
        """
        checked = events if isinstance(events, Impressions) else [coerce(Event, event) for event in events]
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

    def shortlist_recall(self, readers: Readers, k: int = 10, *, time: Time | None = None) -> float:
        """The share of the readers' best `k`, with every allowed article scored, that their shortlists hold.

        This is slow. A listwise model scores the catalogue as one list, for which it compiles a shape.
        """
        found: list[bool] = []
        k, now = as_count(k, "k", MOST_RESULTS), as_time(time)
        for query in (coerce(Query, reader) for reader in readers):
            with self._lock:
                allows, clock = Draft(self._index, Rules(), k, now, query.ids).allows, self._activity.clock(now)
                if len(rows := np.flatnonzero(allows(np.arange(len(self._index))))):
                    best = rows[np.argsort(-self._ranking.next_click([query], [rows], clock)[0], kind="stable")[:k]]
                    found.extend(np.isin(best, self._ranking.shortlists([query], clock, [allows], k)[0]))
        if not found:
            raise KerasrecError("The recall needs a reader, and articles that they have not read.")
        return float(np.mean(found))

    def _lists(self, requests: Sequence[Request], now: np.datetime64) -> list[list[Recommendation]]:
        with self._lock:
            drafts = make_lists(requests, self._ranking, now)
            lists = [draft.results() for draft in drafts]
        return [
            explained(results, draft, request.query, self._ranking, self._lock, now) if request.explain else results
            for request, draft, results in zip(requests, drafts, lists, strict=True)
        ]


def _as_model(model: Ranker | str | os.PathLike[str]) -> Ranker | None:
    if isinstance(model, str) and model == MOST_READ:
        return None
    loaded = kerasrec.load(os.fspath(model)) if isinstance(model, str | os.PathLike) else model
    if not isinstance(loaded, Ranker):
        raise KerasrecError(f"A recommender needs a model of kerasrec, not {type(model).__name__}.")
    return loaded
