"""Training examples for a model that reads signals: whole impressions, each with what was known at its time."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from kerasrec.batching.groups import Groups, history_order, whole_lists
from kerasrec.batching.sampling import teachable
from kerasrec.data.log import UNKNOWN, Impressions

if TYPE_CHECKING:
    from kerasrec.signals import SignalState

MOST_CANDIDATES = 5_000_000
"""Training takes the latest impressions up to this many candidates. Earlier ones only feed the signals."""
BLIND_SHARE = 0.4
"""The share of an epoch's impressions that is shown without the signals that need clicks."""
SLOTS = 8


def recent_signals(state: "SignalState", impressions: Impressions, most: int) -> tuple[Impressions, np.ndarray]:
    """Advances `state` over a labelled log. Returns its latest part, up to `most` candidates, with the signals."""
    order = np.argsort(impressions.times, kind="stable")
    count = max(int(np.searchsorted(np.cumsum(impressions.candidates.lengths[order[::-1]]), most, "right")), 1)
    state.observe(impressions.take(order[:-count]), clicks=True)
    recent = impressions.take(order[-count:])
    return recent, state.replay(recent, clicks=True)


class Lists:
    """Draws an epoch's impressions. Some are blind, so that the model can also rank a log that has no labels."""

    def __init__(self, impressions: Impressions, signals: np.ndarray, users: np.ndarray, cap: int) -> None:
        clicked, _, usable = teachable(impressions)
        order, shared = history_order(impressions, users)
        order = order[usable[order]]
        self.rows_per_list = float(np.ceil(impressions.candidates.lengths[order] / SLOTS).mean())
        labels = impressions.labels.flat() & (impressions.candidates.flat() != UNKNOWN)
        shares = labels / np.maximum(clicked.lengths, 1)[impressions.candidates.owners()]
        groups = whole_lists(impressions, users, order, shared, SLOTS, math.ceil(cap * self.rows_per_list))
        places = groups.columns["places"]
        extra = {"labels": np.where(places < 0, 0, shares[places]).astype(np.float32), "signals": signals[places]}
        self._groups = replace(groups, columns={**groups.columns, **extra})

    def __call__(self, rng: np.random.Generator) -> Groups:
        from kerasrec.signals import without_clicks

        columns = self._groups.columns
        blind = (rng.random(columns["lists"][-1] + 1) < BLIND_SHARE)[columns["lists"]]
        signals = columns["signals"].copy()
        signals[blind] = without_clicks(signals[blind])
        return replace(self._groups, columns={**columns, "signals": signals})
