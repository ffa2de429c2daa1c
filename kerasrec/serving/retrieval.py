"""The best of a whole catalogue, for when too little of it is known to be current."""

from collections.abc import Callable, Collection

import numpy as np

from kerasrec.serving.index import ArticleIndex

_RIDGE = 0.01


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
        alike = best(nearest + index.likeness(history), allowed, size // 2)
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


def best(values: np.ndarray, allowed: np.ndarray, count: int) -> np.ndarray:
    """The `count` allowed rows with the highest values, best first."""
    rows = np.flatnonzero(allowed)
    if len(rows) > count:
        rows = np.sort(rows[np.argpartition(-values[rows], count)[:count]])
    return rows[np.argsort(-values[rows], kind="stable")]
