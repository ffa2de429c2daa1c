"""Rankers that need no training. Each gives one score per candidate, in the order of `candidates.flat()`."""

import numpy as np

from kerasrec.data.log import Impressions
from kerasrec.signals.history import CATEGORY, history_shares
from kerasrec.signals.state import SignalState


def popularity(impressions: Impressions, earlier: Impressions | None = None) -> dict[str, np.ndarray]:
    """`popularity`, the article's clicks with a half-life of six hours, and its smoothed `click rate` with one of 48.

    Counts are point-in-time, with the default feedback delay. They start from the part of `earlier` that is strictly
    before `impressions`.
    """
    state = SignalState()
    if earlier is not None and len(impressions):
        state.observe(earlier.take(np.flatnonzero(earlier.times < impressions.times.min())))
    clicks, rate = state.replay(impressions, clicks=True, names=["clicks_6h", "click_rate_48h"]).T
    return {"popularity": clicks, "click rate": rate}


def category_affinity(impressions: Impressions) -> np.ndarray:
    """The share of the reader's latest 50 clicks that are in the candidate's category."""
    return np.concatenate([history_shares(part, 50)[:, CATEGORY] for part in impressions.chunks()], dtype=np.float32)
