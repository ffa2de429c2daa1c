"""Views of a log that batching needs."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from kerasrec.data.tables import Impressions


def chunks(impressions: Impressions, size: int = 100_000) -> Iterator[Impressions]:
    """The log in consecutive parts, so that work on its candidates takes bounded memory."""
    return (impressions.take(slice(start, start + size)) for start in range(0, len(impressions), size))


def latest_clicks(impressions: Impressions, count: int) -> Impressions:
    """The log with each history cut to its last `count` clicks."""
    return replace(impressions, histories=impressions.histories.last(count))


def mentioned_articles(impressions: Impressions) -> np.ndarray:
    """The catalogue rows that some history or candidate list holds."""
    mentioned = np.zeros(len(impressions.articles) + 1, bool)  # the last place takes `UNKNOWN`
    for part in chunks(impressions):
        mentioned[part.histories.flat()] = mentioned[part.candidates.flat()] = True
    return np.flatnonzero(mentioned[:-1])


def times_shown(impressions: Impressions) -> np.ndarray:
    """How many candidate lists hold each article."""
    bins = len(impressions.articles) + 1  # the first takes `UNKNOWN`
    counts = (np.bincount(part.candidates.flat() + 1, minlength=bins) for part in chunks(impressions))
    return sum(counts, np.zeros(bins, int))[1:]
