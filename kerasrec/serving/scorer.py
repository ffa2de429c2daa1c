"""Fixes the shapes of a model's packs. All are compiled at the start, so that no request waits for a compiler."""

import threading
from weakref import WeakKeyDictionary

import keras
import numpy as np

from kerasrec.batching.groups import Groups
from kerasrec.batching.packer import Packer
from kerasrec.data.log import Articles
from kerasrec.evaluation.scoring import Scorer, finite
from kerasrec.features.encoded import Catalogue
from kerasrec.models.encoding import encode
from kerasrec.models.ranker import Ranker

HISTORIES = 16
"""Histories in a pack for many readers."""
SHORT_LIST = 16
"""Candidates in a row of such a pack."""
LONGEST_LIST = 2048
"""A listwise model needs a whole list in one row. The wider of its rows holds at least this many candidates."""
_ARTICLES, _LANES = 32, 16  # a pack for the news encoder: small, since articles mostly arrive one at a time
_BULK = 1000  # articles from which a shape of their own pays for its compilation

# On JAX a prediction takes the weights away from their model for a while, and recommenders may share a model.
_locks: WeakKeyDictionary[keras.Model, threading.Lock] = WeakKeyDictionary()


class FixedShapeScorer(Scorer):
    """A scorer whose pack for one reader is a row of `candidates` slots.

    Attributes:
        longest_list: The most candidates that a listwise model scores as one list without compiling.
        lock: Must be held around `scores` and `user_vectors`.
    """

    def __init__(self, model: Ranker, candidates: int) -> None:
        super().__init__(model)
        self._slots, self.longest_list = candidates, max(candidates, LONGEST_LIST)
        self._encoding, self.lock = (_locks.setdefault(x, threading.Lock()) for x in (model.news_encoder, model.scorer))

    def encode_all(self, articles: Articles, first: bool = False) -> Catalogue:
        """What the later stages read of each article. Only the `first` call may compile a shape to suit them."""
        news, rows = self.stages.news, np.arange(len(articles))
        with self._encoding:
            catalogue = self.model.features.catalogue(articles)
            read = catalogue.only(news.inputs)
            steps = {name: news.inputs[name].shape[1] for name in read.sequences}
            sizes = dict.fromkeys(("rows", "histories", "articles"), _ARTICLES)
            for name, length in steps.items():
                sizes |= {f"{name}.lanes": _LANES, name: _LANES * length}
            bulk = first and len(rows) > _BULK
            outputs = encode(news, read, rows[:1] if bulk else rows, packer=Packer(read, sizes, steps))
            if bulk:
                outputs = encode(news, read, rows, progress=True)
        finite(outputs["news"])
        return self._read(catalogue.with_arrays(outputs), self.stages.user, self.stages.scorer)

    def slots(self, lengths: np.ndarray) -> np.ndarray:
        if self.stages.listwise:
            return np.where(lengths > self._slots, np.maximum(lengths, self.longest_list), self._slots)
        return np.full(len(lengths), SHORT_LIST if self.stages.is_dot or lengths.max() <= SHORT_LIST else self._slots)

    def rows_per_history(self, slots: int) -> int:
        return 1

    def packer(self, catalogue: Catalogue, groups: Groups, scoring: bool) -> Packer:
        slots, length = groups.candidates.shape[1], self.stages.history_length
        count = HISTORIES if len(groups) > 1 and (not scoring or slots == SHORT_LIST) else 1
        sizes = {"rows": count, "histories": count, "articles": count * (length + slots)}
        sizes["history.lanes"] = count + (count > 1)  # the packer does not count on filling every lane to its end
        return Packer(catalogue, sizes, {"history": length} if length else {})
