"""Training examples: each click beside some of the candidates that the reader passed over, or whole impressions."""

from dataclasses import replace

import numpy as np

from kerasrec.batching.groups import EMPTY, Groups, at, group
from kerasrec.data.log import UNKNOWN, Impressions
from kerasrec.data.ragged import Ragged
from kerasrec.errors import KerasrecError
from kerasrec.features.encoded import Requests

BLIND_SHARE = 0.4
"""The share of an epoch's rows that is shown without the signals that need clicks, so that a model can do without."""
_WHOLE_SHARE = 0.98  # of the lists fit their row. A longer one keeps its clicks and a sample of the rest.


def draw_distinct(pools: Ragged, count: int, rng: np.random.Generator) -> np.ndarray:
    """`(pools, count)`: a uniform sample of each pool without replacement, filled up with `EMPTY` (Floyd's method)."""
    picks = np.empty((len(pools), count), np.int64)
    for slot in range(count):
        top = pools.lengths - count + slot
        pick = rng.integers(0, np.maximum(top, 0) + 1)
        taken = (picks[:, :slot] == pick[:, None]).any(axis=1)
        picks[:, slot] = np.where(top < 0, EMPTY, np.where(taken, top, pick))
    return np.where(picks < 0, EMPTY, pools.values[pools.starts[:, None] + np.maximum(picks, 0)])


class Examples:
    """Draws an epoch's rows.

    Args:
        negatives: How many passed-over candidates stand beside each click. With `None`, a row is a whole impression.
        cap: The most rows that share a history.
        signals: In the order of `log.candidates.flat()`.
    """

    def __init__(
        self, log: Impressions, requests: Requests, negatives: int | None, cap: int, signals: np.ndarray | None = None
    ) -> None:
        clicked, passed = _known(log, True), _known(log, False)
        if not (both := (clicked.lengths > 0) & (passed.lengths > 0)).any():
            raise KerasrecError("Nothing to train on: no impression has both a click and a passed-over candidate.")
        self._clicked = replace(clicked, stops=np.where(both, clicked.stops, clicked.starts))
        self._log, self._requests, self._shared, self._passed = log, requests, requests.numbered(), passed
        self._negatives, self._cap, self._signals = negatives, cap, signals

    def __call__(self, rng: np.random.Generator) -> Groups:
        owners, places = self._lists(rng) if self._negatives is None else self._clicks(self._negatives, rng)
        order = rng.permutation(len(owners))
        order = order[np.argsort(self._shared[owners[order]], kind="stable")]
        owners, places, lists = owners[order], places[order], self._log.candidates
        blind, to_flat = rng.random(len(owners)) < BLIND_SHARE, np.cumsum(lists.lengths) - lists.stops

        def extras(rows: np.ndarray) -> dict[str, np.ndarray]:
            labels = at(self._log.labels.values, places[rows], 0)
            arrays = {"labels": labels / labels.sum(axis=1, keepdims=True)}
            if self._signals is not None:
                from kerasrec.signals import without_clicks

                flat = np.where(places[rows] == EMPTY, EMPTY, places[rows] + to_flat[owners[rows], None])
                signals = at(self._signals, flat, 0)
                arrays["signals"] = np.where(blind[rows, None, None], without_clicks(signals), signals)
            return arrays

        return group(self._requests, owners, self._shared, self._cap, at(lists.values, places, EMPTY), extras)

    def _clicks(self, negatives: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        owners = self._clicked.owners()
        return owners, np.column_stack([self._clicked.flat(), draw_distinct(self._passed.take(owners), negatives, rng)])

    def _lists(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        owners = np.flatnonzero(self._clicked.lengths)
        clicked, passed = self._clicked.take(owners), self._passed.take(owners)
        lengths = clicked.lengths + passed.lengths
        slots = max(int(np.quantile(lengths, _WHOLE_SHARE, method="higher")), clicked.lengths.max() + 1)
        keys = np.r_[clicked.owners(), passed.owners() + rng.uniform(0.1, 0.9, passed.lengths.sum())]
        shuffled = Ragged.from_lengths(np.r_[clicked.flat(), passed.flat()][np.argsort(keys, kind="stable")], lengths)
        return owners, shuffled.first(slots).padded(slots, EMPTY)


def _known(log: Impressions, clicked: bool) -> Ragged:
    """The positions of each impression's clicked, or passed-over, candidates that the catalogue holds."""
    places, lengths = [], []
    for part in log.chunks():
        wanted = (part.labels.flat() == clicked) & (part.candidates.flat() != UNKNOWN)
        places.append(part.candidates.positions()[wanted].astype(np.int32))
        lengths.append(np.bincount(part.candidates.owners()[wanted], minlength=len(part)))
    return Ragged.from_lengths(np.concatenate(places), np.concatenate(lengths))
