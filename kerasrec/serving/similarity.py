"""What to read after one article: the articles most like it, with a lead for those that are fresh."""

from collections.abc import Iterator

import numpy as np

from kerasrec.serving.activity import Activity
from kerasrec.serving.drafts import Draft
from kerasrec.serving.index import ArticleIndex
from kerasrec.serving.rules import HOUR

POOL = 2000
"""How many articles are compared, unless too few of them are allowed."""
LEAD = 3.0
"""What an article gains by being brand new, in standard deviations of the cosine."""
HALF_LIFE_HOURS = 24
_FRESH = 30  # on a site that publishes little, the half-life stretches over this many articles
_SAMPLE = 256  # articles that give the standard deviation


def fill_with_similar(draft: Draft, index: ArticleIndex, activity: Activity, row: int, now: np.datetime64) -> None:
    """Offers a draft ever more articles, until it is full."""
    sample = np.arange(0, len(index), len(index) // _SAMPLE + 1)
    lead, pins = LEAD * max(float(_likeness(index, row, sample).std()), 1e-3), draft.pins
    for pool in _pools(index, row, now):
        if len(rows := np.concatenate([pins, pool[draft.allows(pool)]])):
            draft.offer(rows, _likeness(index, row, rows) + lead * _freshness(index, activity, rows, now))
        if draft.is_full:
            return
        pins = pins[:0]


def _pools(index: ArticleIndex, row: int, now: np.datetime64) -> Iterator[np.ndarray]:
    """The newest articles, then older ones. The undated are reached only by comparing the whole catalogue."""
    count = POOL
    while len(dated := index.newest(count, now)) == count:
        yield dated
        count *= 8
    if len(every := np.arange(len(index))) > POOL:
        yield np.union1d(dated, np.argpartition(-_likeness(index, row, every), POOL)[:POOL])
    yield every


def _likeness(index: ArticleIndex, row: int, rows: np.ndarray) -> np.ndarray:
    """Cosines or, where there are no vectors, the share of the labels that are the same."""
    if index.vectors[row].any():
        return index.cosines(row, rows)
    labels = index.articles.categories, index.articles.subcategories
    return np.mean([(column[rows] == column[row]) & bool(column[row]) for column in labels], axis=0)


def _freshness(index: ArticleIndex, activity: Activity, rows: np.ndarray, now: np.datetime64) -> np.ndarray:
    """From 1 for a brand new article down to 0. An undated one is as fresh as it is being shown and read."""
    published = index.articles.published
    latest = published[index.newest(_FRESH, now)]
    half_life = max(HALF_LIFE_HOURS, np.ptp(latest) / HOUR if len(latest) else 0)
    freshness = np.exp2((published[rows] - now) / HOUR / half_life)
    if (undated := np.isnan(freshness)).any():
        clock = activity.clock(now)
        attention = np.log1p(activity.views(rows[undated], clock) + activity.popularity(rows[undated], clock))
        freshness[undated] = attention / max(attention.max(), 1)
    return freshness
