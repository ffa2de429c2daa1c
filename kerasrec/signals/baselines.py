"""Rankers that need no training. Each gives one score per candidate, in the order of `candidates.flat()`."""

from dataclasses import replace

import numpy as np

from kerasrec.data.log import Impressions
from kerasrec.signals.columns import COUNTED
from kerasrec.signals.history import CATEGORY, history_shares
from kerasrec.signals.state import SignalState


def popularity(impressions: Impressions, earlier: Impressions | None = None) -> dict[str, np.ndarray]:
    """`popularity`, the article's clicks with a half-life of six hours, and its smoothed `click rate` with one of 48.

    Counts are point-in-time, with the default feedback delay. They start from the strictly earlier rows of `earlier`,
    and of the log that `impressions` is a part of.
    """
    state = SignalState(names=COUNTED)
    if earlier is not None and len(impressions) and earlier.whole is not impressions.whole:
        start, lone = impressions.times.min(), earlier.lone_clicks
        earlier = replace(earlier.take(np.flatnonzero(earlier.times < start)), lone_clicks=lone.before(start))
        state = state.before(earlier)
        state.observe(earlier)
    clicks, rate = state.before(impressions).replay(impressions, clicks=True, names=["clicks_6h", "click_rate_48h"]).T
    return {"popularity": clicks, "click rate": rate}


def category_affinity(impressions: Impressions) -> np.ndarray:
    """The share of the reader's latest 50 clicks that are in the candidate's category."""
    return np.concatenate([history_shares(part, 50)[:, CATEGORY] for part in impressions.chunks()], dtype=np.float32)
