"""The parts of a log that a report measures separately."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from kerasrec.data.log import Impressions
from kerasrec.evaluation.metrics import blocks

HISTORY_LENGTHS = {"none": (0, 0), "1 to 9": (1, 9), "10 to 49": (10, 49), "50 or more": (50, np.inf)}


class Slice(NamedTuple):
    """Some of a log's impressions. The slices of one group share the log out between them."""

    group: str
    name: str
    members: np.ndarray
    """A boolean per impression."""


def slices(impressions: Impressions, earlier: Impressions | None) -> Iterator[Slice]:
    """Slices by history length, and by whether the `earlier` log holds the reader or the clicked article."""
    if earlier:
        seen = _among(impressions.user_ids, earlier.reader_ids())[impressions.users]
        yield Slice("reader", "seen in the train split", seen)
        yield Slice("reader", "unseen", ~seen)
    lengths = impressions.histories.lengths
    for name, (least, most) in HISTORY_LENGTHS.items():
        yield Slice("history", name, (least <= lengths) & (lengths <= most))
    if earlier:
        known = _among(impressions.articles.ids, earlier.articles.ids[earlier.mentioned_articles()])
        seen = _clicked_any(impressions, known)
        yield Slice("clicked article", "seen in the train split", seen)
        yield Slice("clicked article", "new", ~seen)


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
