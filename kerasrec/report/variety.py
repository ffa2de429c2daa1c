"""Beyond accuracy: how varied the top of each ranking is. No measure depends on a model's own vectors."""

from collections.abc import Sequence

import numpy as np

from kerasrec.data.log import UNKNOWN, Impressions
from kerasrec.data.ragged import Ragged
from kerasrec.evaluation.metrics import blocks, ranks


def variety(impressions: Impressions, rankings: Sequence[np.ndarray], k: int, seed: int) -> list[dict]:
    """The `diversity`, `coverage` and `novelty` of the top `k` under each array of scores, or `None` if undefined."""
    # Tables by article have a spare last row, which `UNKNOWN` selects.
    size = len(impressions.articles) + 1
    numbers = {"": UNKNOWN}
    categories = np.array([numbers.setdefault(name, len(numbers)) for name in [*impressions.articles.categories, ""]])
    offered, clicks, chosen = np.zeros(size, bool), np.zeros(size, int), np.zeros((len(rankings), size), int)
    diversities = np.empty((len(rankings), len(impressions)))
    rng = np.random.default_rng(seed)
    for rows, items in blocks(impressions.candidates):
        part = impressions.take(rows)
        articles, owners = part.candidates.flat(), part.candidates.owners()
        offered[articles] = True
        np.add.at(clicks, articles[part.labels.flat()], 1)
        # Shuffled within each impression, so that ties do not fall to the order of the file.
        order = np.argsort(owners + rng.random(len(owners)) / 2)
        articles = articles[order]
        for ranker, scores in enumerate(rankings):
            top = ranks(scores[items][order], part.candidates) <= k
            np.add.at(chosen[ranker], articles[top], 1)
            lists = Ragged.from_lengths(categories[articles[top]], np.minimum(part.candidates.lengths, k))
            diversities[ranker, rows] = _diversity(lists)
    offered[UNKNOWN] = False
    smoothed = clicks[offered] + 1
    surprise = np.log2(smoothed.sum() / smoothed)
    return [
        {
            "diversity": _ratio(np.nansum(diversity), np.isfinite(diversity).sum()),
            "coverage": _ratio(np.count_nonzero(counts), len(counts)),
            "novelty": _ratio(counts @ surprise, counts.sum()),
        }
        for diversity, counts in zip(diversities, chosen[:, offered], strict=True)
    ]


def _diversity(categories: Ragged) -> np.ndarray:
    """For each list, the share of its pairs of known categories that differ. NaN where it has no such pair."""
    known = categories.values != UNKNOWN
    owners, values = categories.owners()[known], categories.values[known]
    width = values.max(initial=0) + 1
    groups, sizes = np.unique(owners * width + values, return_counts=True)
    alike = np.bincount(groups // width, sizes * (sizes - 1), len(categories))
    lengths = np.bincount(owners, minlength=len(categories))
    return 1 - alike / np.where(lengths > 1, lengths * (lengths - 1), np.nan)


def _ratio(part: float | np.number, whole: float | np.number) -> float | None:
    return float(part / whole) if whole else None
