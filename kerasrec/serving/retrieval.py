"""Cheap values for a whole catalogue: estimates of its scores, and what is in the news."""

from collections.abc import Callable, Collection

import numpy as np

from kerasrec.serving.index import ArticleIndex
from kerasrec.serving.rules import HOUR

TREND_WEIGHT = 2.0
"""A model with signals learns which of the articles that were *shown* gets the click, and so has never seen a stale
one lose. Over a catalogue, this much of `trend` is added to its score, for the chance of being shown at all."""
_RIDGE = 0.01
_MIXES = (0.5, 2.0, 8.0)


def estimates(
    index: ArticleIndex,
    read: Collection[str],
    score: Callable[[np.ndarray], np.ndarray],
    history: np.ndarray,
    allowed: np.ndarray,
    size: int,
) -> np.ndarray:
    """A score for every allowed article, from a ridge regression on the exact scores of one list.

    Half of the list is the articles most like the history, and half is an even sample.

    Args:
        index: The articles.
        read: The names of the arrays that the scorer reads of an article.
        score: Gives the exact scores of some rows.
        history: The rows of the reader's clicks.
        allowed: Whether each row may be recommended.
        size: The length of the list.
    """
    pool = np.flatnonzero(allowed)
    if len(pool) <= size:
        values = np.zeros(len(index), np.float32)
        values[pool] = score(pool) if len(pool) else 0
        return values
    # The nearest click is what keeps a reader's smaller interests, which no one direction covers.
    nearest = index.nearest(history)
    columns = [index.vectors, nearest[:, None]]
    columns += [x for name, x in index.catalogue.arrays.items() if name in read and name != "news" and x.ndim < 3]
    alike = pool[:0]
    if len(history):
        alike = best(nearest + index.likeness(history), allowed, size // 2, index.sections, None)
    rows = np.r_[alike, pool[np.linspace(0, len(pool) - 1, size - len(alike)).astype(int)]]
    return _fitted(columns, rows, score(rows))


def _fitted(columns: list[np.ndarray], rows: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """`scores` at `rows`, and a ridge regression's elsewhere. Each column, of vectors or of ids, has equal weight."""
    samples = [x[rows] if x.ndim == 2 else x[rows, None] == np.unique(x[rows]) for x in columns]
    means = [x.mean(axis=0, dtype=np.float32) for x in samples]
    scales = [1 / max(float(x.var(axis=0).sum()), 1e-6) ** 0.5 for x in samples]
    design = np.hstack([(x - mean) * scale for x, mean, scale in zip(samples, means, scales, strict=True)])
    dual = np.linalg.solve(design @ design.T + _RIDGE * np.eye(len(rows)), scores - scores.mean())
    values = np.full(len(columns[0]), scores.mean(), np.float32)
    for column, sample, mean, scale in zip(columns, samples, means, scales, strict=True):
        weights = (dual @ (sample - mean) * scale**2).astype(np.float32)
        if column.ndim == 2:
            values += column @ weights - mean @ weights
        else:
            values += np.bincount(np.unique(column[rows]), weights, column.max() + 1)[column] - mean @ weights
    values[rows] = scores
    return values


def trend(index: ArticleIndex, popularity: np.ndarray, now: np.datetime64) -> np.ndarray:
    """How much each article is in the news: its popularity, and up to 1 for being new."""
    published = index.articles.published
    out = np.flatnonzero(published <= now)
    result = popularity.copy()
    if len(out):  # ages count from the newest article, so that an old catalogue has an order too
        result[out] += np.exp2((published[out] - published[out].max()) / (24 * HOUR))
    return result


def general_appeal(index: ArticleIndex, match: np.ndarray, in_the_news: np.ndarray) -> np.ndarray:
    """What to show a reader of whom nothing is known: the much clicked and the new.

    A small term decides where there are no clicks or times: the model's `match` for such a reader, or, if that is the
    same for all articles, how typical an article is.
    """
    if not np.ptp(match):
        match = index.likeness(np.arange(0, len(index), len(index) // 1000 + 1))
    return in_the_news + 0.05 * _standard(match)


def live_shortlist(
    index: ArticleIndex, match: np.ndarray, appeal: np.ndarray, allowed: np.ndarray, count: int, cap: int | None
) -> np.ndarray:
    """Rows for a model with signals. How it weighs text against `appeal` is unknown, so several mixes get a share."""
    match, allowed, parts = _standard(match), allowed.copy(), []
    for weight, share in zip(_MIXES, np.array_split(np.arange(count), len(_MIXES)), strict=True):
        limit = cap and -(-cap // len(_MIXES))
        parts.append(best(match + weight * appeal, allowed, len(share), index.sections, limit))
        allowed[parts[-1]] = False
    return np.concatenate(parts)


def best(values: np.ndarray, allowed: np.ndarray, count: int, sections: np.ndarray, cap: int | None) -> np.ndarray:
    """The `count` allowed rows with the highest values, best first, and with at most `cap` of them in one section."""
    costs = np.where(allowed, -values, np.inf)
    room = np.append(np.full(sections.max() + 1, cap or count), count)  # the last is for articles with no category
    found: list[int] = []
    while len(found) < count and np.isfinite(costs).any():
        rows = np.argpartition(costs, min(count, len(costs)) - 1)[:count]
        rows = rows[np.isfinite(costs[rows])]
        rows = rows[np.lexsort([rows, costs[rows]])]
        if not cap:
            return rows
        for row, section in zip(rows.tolist(), sections[rows].tolist(), strict=True):
            if room[section]:
                room[section] -= 1
                found.append(row)
        costs[rows] = costs[room[sections] == 0] = np.inf  # look again, past these rows and the full sections
    return np.array(found[:count], np.intp)


def _standard(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / max(values.std(), 1e-12)
