"""Slots for new articles, which get no clicks until they are shown."""

import hashlib
from collections.abc import Callable
from random import Random

import numpy as np

from kerasrec.serving.activity import Activity
from kerasrec.serving.index import ArticleIndex
from kerasrec.serving.messages import Query
from kerasrec.serving.rules import HOUR

TOP_SLOTS = 3
"""These are never explored."""
NEW_HOURS = 24
ENOUGH_VIEWS, ENOUGH_CLICKS = 50, 5
"""Either shows how well an article is liked. A site that reports only page views has clicks alone."""
_NEWEST = 200  # articles that are looked at
_CHOICE = 4
"""Up to this many articles are drawn for a slot, and the reader gets the one that scores highest. At times it is one,
so that an article which the model dislikes has its chance too."""


def explored_slots(query: Query, k: int, share: float, latest_event: np.datetime64 | None) -> tuple[set[int], int]:
    """The slots of a list that are to be explored, on average `share` of them, and a seed for `untried`.

    Both follow from the request and the latest event. Without events nothing could be learned, so there are none.
    """
    if not share or k <= TOP_SLOTS or latest_event is None:
        return set(), 0
    seed = int.from_bytes(hashlib.blake2b(repr((query.user, query.ids, latest_event)).encode(), digest_size=8).digest())
    count = min(int(share * k + seed / 2**64), k - TOP_SLOTS)
    return set(Random(seed).sample(range(TOP_SLOTS, k), count)) if count else set(), seed


def untried(
    index: ArticleIndex,
    activity: Activity,
    allows: Callable[[np.ndarray], np.ndarray],
    slots: int,
    seed: int,
    now: np.datetime64,
) -> np.ndarray:
    """Draws a few new articles for each slot. The newer one is, and the less it was seen, the likelier it is drawn."""
    rows = index.newest(_NEWEST, now)
    rows = rows[allows(rows) & (now - index.articles.published[rows] <= NEW_HOURS * HOUR)]
    if not len(rows):
        return rows
    clock = activity.clock(now)
    lacking = 1 - np.maximum(
        activity.views(rows, clock) / ENOUGH_VIEWS, activity.popularity(rows, clock) / ENOUGH_CLICKS
    )
    rows, lacking = rows[lacking > 0], lacking[lacking > 0]
    # A race of exponential times draws without replacement, in proportion to the rates.
    rates = lacking / (1 + (now - index.articles.published[rows]) / HOUR) ** 2
    rng = np.random.default_rng(seed)
    return rows[np.argsort(rng.exponential(1 / rates))[: slots * rng.integers(1, _CHOICE + 1)]]
