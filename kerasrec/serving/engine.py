"""Runs a model on packs of a few fixed shapes, all compiled at the start, so that no request waits for a compiler."""

import threading
from dataclasses import replace
from weakref import WeakKeyDictionary

import keras
import numpy as np

from kerasrec.batching.groups import EMPTY, Groups, single_articles, whole_lists
from kerasrec.batching.lexicon import Catalogue
from kerasrec.batching.packer import Packer
from kerasrec.data.log import Articles, Impressions
from kerasrec.data.ragged import Ragged, ranges
from kerasrec.evaluation.scoring import Diverged, encode, run
from kerasrec.models.ranker import Ranker

SLOTS = 16
"""Candidates in a row of a pack."""
HISTORIES = 16
"""Histories in a pack for many readers."""
LONGEST_LIST = 2048
"""A listwise model needs a whole list in one pack. The larger of its packs holds at least this many candidates."""
_ARTICLES, _LANES = 32, 16  # a pack for the news encoder: small, since articles mostly arrive one at a time
_BULK = 1000  # articles from which a shape of their own pays for its compilation

# On JAX a prediction takes the weights away from their model for a while, and recommenders may share a model.
_locks: WeakKeyDictionary[keras.Model, threading.Lock] = WeakKeyDictionary()


class Engine:
    """A model's news vectors, user vectors and scores.

    Args:
        model: Any ranker.
        candidates: How many candidates the pack for one reader holds.

    Attributes:
        longest_list: The most candidates that a listwise model scores as one list without compiling.
    """

    def __init__(self, model: Ranker, candidates: int) -> None:
        self._model, self._user_encoder = model, model.user_encoder
        self.history_length = model.settings.history_length
        self.per_candidate, self.listwise = model.per_candidate, model.listwise
        self._rows = -(-candidates // SLOTS)
        self.longest_list = max(self._rows * SLOTS, LONGEST_LIST)
        self._clusters = min(len(model.lexicon.tables.get("category", ())) + 1, self.history_length)
        self._encoding, self._scoring = (
            _locks.setdefault(part, threading.Lock()) for part in (model.news_encoder, model.scorer)
        )

    def encode(self, articles: Articles, first: bool = False) -> Catalogue:
        """The articles with their news vectors. Only the `first` call may compile a shape to suit its articles."""
        encoder, lengths = self._model.news_encoder, self._model.lexicon.lengths
        with self._encoding:
            catalogue, rows = self._model.lexicon.catalogue(articles), np.arange(len(articles))
            bulk = rows[1:] if first and len(rows) > _BULK else rows[:0]  # one is left to compile the fixed shape
            vectors = encode(encoder, catalogue, bulk, progress=True)
            sizes = {"rows": _ARTICLES, "histories": _ARTICLES, "articles": _ARTICLES}
            for name, length in lengths.items():
                sizes |= {f"{name}_lanes": _LANES, f"{name}_words": _LANES * length}
            groups = single_articles(np.setdiff1d(rows, bulk))
            for pack, output in run(encoder, Packer(catalogue, encoder.input, sizes, lengths), groups):
                vectors[pack.articles] = output[: len(pack.articles)]
        return replace(catalogue, vectors=_finite(vectors))

    def user_vectors(self, catalogue: Catalogue, log: Impressions, users: np.ndarray) -> np.ndarray:
        """The user vector for each candidate of the log, `(candidates, width)`. `users` are rows of the user table."""
        if not self.per_candidate:  # one candidate will do
            short = replace(log, candidates=log.candidates.first(1))
            return self._apply(self._user_encoder, catalogue, short, users)[log.candidates.owners()]
        return self._apply(self._user_encoder, catalogue, log, users)

    def scores(
        self, catalogue: Catalogue, log: Impressions, users: np.ndarray, signals: np.ndarray | None
    ) -> np.ndarray:
        """A score per candidate of the log, as `kerasrec.score` gives it."""
        assert catalogue.vectors is not None
        rows = log.candidates.flat()
        if self.listwise:
            scores = self._apply(self._model.scorer, catalogue, log, users, signals)
        else:  # the scorer would only add this product, and would have to be compiled as well
            scores = np.einsum("cd,cd->c", self.user_vectors(catalogue, log, users), catalogue.vectors[rows])
        return np.where(rows == EMPTY, np.float32(-np.inf), scores)

    def _apply(
        self,
        part: keras.Model,
        catalogue: Catalogue,
        log: Impressions,
        users: np.ndarray,
        signals: np.ndarray | None = None,
    ) -> np.ndarray:
        """A part's output for each candidate of a log with no empty list. One reader gets a pack of their own."""
        as_list = part is self._model.scorer
        each = np.arange(len(log))
        groups = whole_lists(log.latest_clicks(self.history_length), users, each, each, SLOTS, 1)
        places = groups.columns["places"]
        if signals is not None:
            groups.columns["signals"] = np.where(places[..., None] == EMPTY, 0, signals[places])
        longest, histories, rows = int(groups.rows.lengths.max()), 1, self._rows
        if not as_list:
            groups = _cut(groups, rows)
            histories = 1 if len(log) == 1 or longest >= max(rows, 2) else HISTORIES
            rows = rows if self.per_candidate else histories
        elif len(log) > 1 or longest > rows:
            histories, rows = HISTORIES, max(self.longest_list // SLOTS, longest)
        lanes = histories + (histories > 1)  # the packer does not count on filling every lane to its end
        sizes = {"rows": rows, "histories": histories, "history_lanes": lanes}
        sizes |= {"clusters": histories * self._clusters, "articles": histories * self.history_length + rows * SLOTS}
        packer = Packer(catalogue, part.input, sizes, {"history": self.history_length}, self._clusters)

        results = np.zeros((log.candidates.lengths.sum(), *(() if as_list else part.output.shape[-1:])), np.float32)
        with self._scoring:
            for pack, output in run(part, packer, groups):
                filled = places[pack.rows] != EMPTY
                if as_list or self.per_candidate:
                    results[places[pack.rows][filled]] = output[: len(pack.rows)][filled]
                else:
                    results[places[pack.rows, 0]] = output[: len(pack.rows)]
        return _finite(results)


def _cut(groups: Groups, most: int) -> Groups:
    """Splits the groups that have more than `most` rows."""
    counts = -(-groups.rows.lengths // most)
    owners = np.repeat(np.arange(len(groups)), counts)
    starts = groups.rows.starts[owners] + most * ranges(0 * counts, counts)
    rows = Ragged(groups.rows.values, starts, np.minimum(starts + most, groups.rows.stops[owners]))
    return Groups(groups.histories.take(owners), groups.users[owners], rows, groups.columns)


def _finite(values: np.ndarray) -> np.ndarray:
    if not np.isfinite(values).all():
        raise Diverged("The model gives values that are not finite. Its training has diverged.")
    return values
