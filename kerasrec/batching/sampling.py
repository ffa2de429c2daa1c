"""Training examples: each click beside some of the candidates that the reader passed over."""

from dataclasses import replace

import numpy as np

from kerasrec.batching.groups import EMPTY, Groups, group, history_order, row_runs
from kerasrec.data.log import UNKNOWN, Impressions
from kerasrec.data.ragged import Ragged
from kerasrec.errors import KerasrecError


def known_candidates(impressions: Impressions, clicked: bool) -> Ragged:
    """Each impression's clicked, or passed-over, candidates that the catalogue holds."""
    values, lengths = [], []
    for part in impressions.chunks():
        candidates = part.candidates.flat()
        wanted = (part.labels.flat() == clicked) & (candidates != UNKNOWN)
        values.append(candidates[wanted])
        lengths.append(np.bincount(part.candidates.owners()[wanted], minlength=len(part)))
    return Ragged.from_lengths(np.concatenate(values), np.concatenate(lengths))


def teachable(impressions: Impressions) -> tuple[Ragged, Ragged, np.ndarray]:
    """The clicked and the passed-over candidates, and whether each impression has both."""
    if len(impressions):
        clicked, passed = known_candidates(impressions, True), known_candidates(impressions, False)
        if (both := (clicked.lengths > 0) & (passed.lengths > 0)).any():
            return clicked, passed, both
    raise KerasrecError("Nothing to train on: no impression has both a click and a passed-over candidate.")


def draw_distinct(pools: Ragged, count: int, rng: np.random.Generator) -> np.ndarray:
    """`(pools, count)`: a uniform sample of each pool without replacement, filled up with `EMPTY` (Floyd's method)."""
    picks = np.empty((len(pools), count), np.int64)
    for slot in range(count):
        top = pools.lengths - count + slot
        pick = rng.integers(0, np.maximum(top, 0) + 1)
        taken = (picks[:, :slot] == pick[:, None]).any(axis=1)
        picks[:, slot] = np.where(top < 0, EMPTY, np.where(taken, top, pick))
    return np.where(picks < 0, EMPTY, pools.values[pools.starts[:, None] + np.maximum(picks, 0)])


class Clicks:
    """Draws an epoch's rows: the click in slot 0, then fresh negatives from the same impression."""

    def __init__(self, impressions: Impressions, users: np.ndarray, negatives: int, cap: int) -> None:
        clicked, self._passed, usable = teachable(impressions)
        clicked = replace(clicked, stops=np.where(usable, clicked.stops, clicked.starts))
        self._clicks, self._owners = clicked.flat(), clicked.owners()
        self._histories, self._users, self._shared = impressions.histories, users, history_order(impressions, users)[1]
        self._negatives, self._cap = negatives, cap

    def __call__(self, rng: np.random.Generator) -> Groups:
        order = rng.permutation(len(self._clicks))
        order = order[np.argsort(self._shared[self._owners[order]], kind="stable")]
        owners = self._owners[order]
        negatives = draw_distinct(self._passed.take(owners), self._negatives, rng)
        candidates = np.column_stack([self._clicks[order], negatives])
        labels = np.broadcast_to(np.eye(1, candidates.shape[1], dtype=np.float32), candidates.shape)
        rows, columns = row_runs(np.ones(len(owners), np.int64)), {"candidates": candidates, "labels": labels}
        return group(self._histories.take(owners), self._users[owners], self._shared[owners], rows, self._cap, columns)
