"""What to read after one article: the articles most like it, with a lead for those that are fresh."""

import numpy as np

from kerasrec.serving.drafts import Draft
from kerasrec.serving.index import ArticleIndex
from kerasrec.serving.rules import HOUR

NEWEST = 2000
"""How many articles are compared, unless too few of them are allowed."""
LEAD = 3.0
"""What an article gains by being brand new, in standard deviations of the cosine."""
HALF_LIFE_HOURS = 24
_FRESH = 100  # on a site that publishes little, the half-life stretches over this many articles


def fill_with_similar(draft: Draft, index: ArticleIndex, row: int, now: np.datetime64) -> None:
    """Offers a draft the newest articles, and older and undated ones only while it has a slot left."""
    rows, count = index.newest(NEWEST, now), NEWEST
    published = index.articles.published
    half_life = max(HALF_LIFE_HOURS, float(np.ptp(published[rows[:_FRESH]]) / HOUR)) if len(rows) else 1
    first, spread = draft.pins, None
    while not draft.is_full:
        if whole := len(rows) < count:
            rows = np.arange(len(index), dtype=np.int32)
        rows = np.concatenate([first, rows[draft.allows(rows)]])
        if len(rows):
            likeness = index.cosines(row, rows) if index.vectors[row].any() else _same_labels(index, row, rows)
            spread = spread or max(float(likeness.std()), 1e-3)
            freshness = np.nan_to_num(np.exp2((published[rows] - now) / HOUR / half_life))
            draft.offer(rows, likeness + LEAD * spread * freshness)
        if whole:
            return
        first, count = first[:0], count * 8
        rows = rows[:0] if draft.is_full else index.newest(count, now)


def _same_labels(index: ArticleIndex, row: int, rows: np.ndarray) -> np.ndarray:
    """In place of cosines where there are no vectors."""
    labels = index.articles.categories, index.articles.subcategories
    return np.mean([(column[rows] == column[row]) & bool(column[row]) for column in labels], axis=0)
