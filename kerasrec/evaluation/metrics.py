"""Ranking metrics as MIND's leaderboard defines them: computed for each impression, then averaged.

Scores are one flat array, in the order of `candidates.flat()`. Where candidates tie, a metric is its mean over all
their orders, so it does not depend on where the file lists the click.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from kerasrec.data.ragged import Ragged
from kerasrec.errors import KerasrecError

CUTOFFS = (5, 10)
METRICS = ("auc", "mrr", *(f"ndcg@{k}" for k in CUTOFFS))
_TAKEN = {
    *("auc", "mrr", "impressions", "skipped", "mode", "verdict", "dataset", "notes", "best_baseline", "rankers"),
    *("differences", "slices", "k", "bootstrap", "metrics", "label", "name", "baseline", "ranker", "against"),
    *("diversity", "coverage", "novelty", "learning_curve", "best_epoch", "colour", "settings", "validation"),
    *("next_click", "negatives_drawn"),
}
"""The keys that stand beside a metric's in a report."""
BLOCK = 1 << 15
"""Candidates handled at a time. Sorting blocks keeps time linear in the log's size, and the work in the CPU's cache."""


Metric = Callable[[np.ndarray, np.ndarray], float]
"""From one impression's labels and scores to a number, as scikit-learn's metrics take them."""


@dataclass(frozen=True)
class Measures:
    """What is measured beside AUC and MRR."""

    cutoffs: Sequence[int] = CUTOFFS
    """Of nDCG."""
    own: Mapping[str, Metric] = field(default_factory=dict)

    def __post_init__(self) -> None:
        cutoffs = self.cutoffs
        if not np.iterable(cutoffs) or not all(isinstance(k, int | np.integer) and k > 0 for k in cutoffs):
            raise KerasrecError(f"cutoffs must be a list of whole numbers above 0, such as 1,3,10, not {cutoffs}.")
        object.__setattr__(self, "cutoffs", tuple(dict.fromkeys(cutoffs)))
        if not isinstance(self.own, Mapping) or not all(map(callable, self.own.values())):
            raise KerasrecError("metrics must map each name to a function of one impression's labels and scores.")
        if taken := [name for name in self.own if name in _TAKEN or name.startswith("ndcg@")]:
            raise KerasrecError(f"A report has its own {taken[0]!r}. Give your metric another name.")


def ranking_metrics(scores: np.ndarray, labels: Ragged, measures: Measures | None = None) -> dict[str, float]:
    """The mean of each metric, the count of `impressions` behind it, and the count `skipped` for having one class."""
    return summarize(impression_metrics(scores, labels, measures))


def impression_metrics(scores: np.ndarray, labels: Ragged, measures: Measures | None = None) -> dict[str, np.ndarray]:
    """Each metric for each impression. It is NaN where all of the candidates were clicked, or none."""
    scores, measures = checked_scores(scores, labels), measures or Measures()
    names = ["auc", "mrr", *(f"ndcg@{k}" for k in measures.cutoffs)]
    table = np.empty((len(names), len(labels)))
    for rows, items in blocks(labels):
        table[:, rows] = _block_metrics(scores[items], labels.take(rows), measures.cutoffs)
    own = {name: _own_metric(name, metric, scores, labels, table[0]) for name, metric in measures.own.items()}
    return dict(zip(names, table, strict=True)) | own


def summarize(metrics: dict[str, np.ndarray]) -> dict[str, float]:
    """Turns the result of `impression_metrics` into that of `ranking_metrics`."""
    scored = ~np.isnan(metrics["auc"])
    if not scored.any():
        raise KerasrecError(
            f"No ranking can be measured: none of the {len(scored):,} impressions has both a clicked candidate and "
            "one that was passed over."
        )
    means = {name: float(values[scored].mean()) for name, values in metrics.items()}
    return means | {"impressions": int(scored.sum()), "skipped": int((~scored).sum())}


def checked_scores(scores: np.ndarray, candidates: Ragged) -> np.ndarray:
    """Returns `scores` as a float array, or refuses them if they cannot rank `candidates`."""
    scores, count = np.asarray(scores), int(candidates.lengths.sum())
    if scores.shape != (count,):
        raise KerasrecError(f"Expected one score for each of {count:,} candidates, but got the shape {scores.shape}.")
    if count and np.isnan(scores.min()):
        raise KerasrecError(
            f"{np.isnan(scores).sum():,} of {count:,} scores are NaN, so they cannot be ranked. "
            "If training diverged, lower the learning rate."
        )
    return scores if scores.dtype.kind == "f" else scores.astype(np.float64)


def blocks(lists: Ragged) -> Iterator[tuple[slice, slice]]:
    """Cuts `lists` into runs of whole rows with about `BLOCK` items. Yields their rows and their part of `flat()`."""
    offsets = np.concatenate([[0], np.cumsum(lists.lengths)])
    cuts = np.searchsorted(offsets, np.arange(BLOCK, offsets[-1], BLOCK))
    for first, last in pairwise(np.unique([0, *cuts, len(lists)])):
        yield slice(first, last), slice(offsets[first], offsets[last])


def ranks(scores: np.ndarray, candidates: Ragged) -> np.ndarray:
    """Each candidate's rank in its impression, from 1 for the highest score. Equal scores keep their order."""
    owners = candidates.owners()
    result = np.empty(len(scores), np.int64)
    result[np.argsort(_sort_keys(scores, owners), kind="stable")] = np.arange(1, len(scores) + 1)
    return result - np.searchsorted(owners, np.arange(len(candidates)))[owners]


def _sort_keys(scores: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """Integers that sort by impression and then by falling score. They are equal exactly where candidates tie."""
    return owners * len(scores) + np.unique(-scores, return_inverse=True)[1]


def _own_metric(name: str, metric: Metric, scores: np.ndarray, labels: Ragged, aucs: np.ndarray) -> np.ndarray:
    """Each list comes in a fixed random order, so that the function's ties do not fall to the order of the file."""
    values, lists = np.full(len(labels), np.nan), Ragged.from_lengths(scores, labels.lengths)
    rng = np.random.default_rng(0)
    for row in np.flatnonzero(~np.isnan(aucs)).tolist():
        order = rng.permutation(len(clicked := labels[row]))
        value = metric(clicked[order], lists[row][order])
        if not (isinstance(value, float | int | np.number | np.bool_) and np.isfinite(value)):
            raise KerasrecError(f"The metric {name} must give one finite number for an impression, not {value!r}.")
        values[row] = value
    return values


def _block_metrics(scores: np.ndarray, labels: Ragged, cutoffs: Sequence[int]) -> np.ndarray:
    """Returns `(metrics, impressions)`."""
    lengths, owners, clicked = labels.lengths, labels.owners(), np.flatnonzero(labels.flat())
    keys, rows = _sort_keys(scores, owners), owners[clicked]
    ordered, starts = np.sort(keys), (np.cumsum(lengths) - lengths)[rows]
    # Each click is equally likely to have any rank from `above + 1` to `through`.
    above = np.searchsorted(ordered, keys[clicked], "left") - starts
    through = np.searchsorted(ordered, keys[clicked], "right") - starts
    clicks = np.bincount(rows, minlength=len(labels))
    pairs = clicks * (lengths - clicks)
    rank = np.arange(1, lengths.max() + 1)

    def earned_share(gains: np.ndarray, ideal: bool = True) -> np.ndarray:
        """The clicks' expected gain by rank, over that of a perfect ranking or else over their number."""
        totals = np.concatenate([[0], np.cumsum(gains)])
        earned = np.bincount(rows, (totals[through] - totals[above]) / (through - above), len(labels))
        return earned / (totals[clicks] if ideal else clicks)

    with np.errstate(divide="ignore", invalid="ignore"):
        # The clicks' ranks add up to 1 + ... + clicks, plus one for each pair that is in the wrong order.
        wrong = np.bincount(rows, (above + 1 + through) / 2, len(labels)) - clicks * (clicks + 1) / 2
        ndcg = [earned_share((rank <= k) / np.log2(rank + 1)) for k in cutoffs]
        return np.where(pairs > 0, [1 - wrong / pairs, earned_share(1 / rank, ideal=False), *ndcg], np.nan)
