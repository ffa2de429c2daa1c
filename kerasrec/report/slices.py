"""The parts of a log that a report measures separately."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from kerasrec.data.tables import Impressions
from kerasrec.evaluation.metrics import blocks
from kerasrec.report.scored import Scored

HISTORY_LENGTHS = {"none": (0, 0), "1 to 9": (1, 9), "10 to 49": (10, 49), "50 or more": (50, np.inf)}


class Slice(NamedTuple):
    """Some of a log's impressions. The slices of one group share the log out between them."""

    group: str
    name: str
    members: np.ndarray
    """A boolean per impression."""
    training_of: str | None = None
    """The model whose training decides what counts as seen."""


def slices(impressions: Impressions, models: Sequence[Scored]) -> Iterator[Slice]:
    """Slices by reader, history length and clicked article.

    All rankers must be compared on the same impressions, so "seen" refers to the first model that knows what it saw.
    """
    for model in models:
        if model.seen_users is not None:
            seen = _among(impressions.user_ids, model.seen_users)[impressions.users]
            yield Slice("reader", "seen in training", seen, model.name)
            yield Slice("reader", "unseen", ~seen, model.name)
            break
    lengths = impressions.histories.lengths
    for name, (least, most) in HISTORY_LENGTHS.items():
        yield Slice("history", name, (least <= lengths) & (lengths <= most))
    for model in models:
        if model.seen_articles is not None:
            seen = _clicked_any(impressions, _among(impressions.articles.ids, model.seen_articles))
            yield Slice("clicked article", "seen in training", seen, model.name)
            yield Slice("clicked article", "new", ~seen, model.name)
            break


def _among(ids: np.ndarray, known: Sequence[str] | np.ndarray) -> np.ndarray:
    """Whether each id is known, and then one `False`, which the index `UNKNOWN` selects."""
    lookup = set(known)
    return np.array([*(name in lookup for name in ids), False])


def _clicked_any(impressions: Impressions, wanted: np.ndarray) -> np.ndarray:
    """Whether each impression has a click on an article for which `wanted` is true."""
    found = np.zeros(len(impressions), bool)
    for rows, _ in blocks(impressions.candidates):
        part = impressions.take(rows)
        found[rows][part.candidates.owners()[part.labels.flat() & wanted[part.candidates.flat()]]] = True
    return found
