"""Values for a whole catalogue at the cost of a matrix product: exact scores where that can be, or else estimates."""

from dataclasses import replace

import numpy as np

from kerasrec.data.log import Impressions
from kerasrec.data.ragged import Ragged
from kerasrec.serving.engine import Engine
from kerasrec.serving.rules import HOUR, best
from kerasrec.serving.shelf import Shelf

BUZZ_WEIGHT = 2.0
"""A model with signals learns which of the articles that were *shown* gets the click, and so has never seen a stale
one lose. Over a catalogue, this much of `buzz` is added to its score, for the chance of being shown at all."""
_PROBES = 64
_MIXES = (0.5, 2.0, 8.0)


def text_matches(engine: Engine, shelf: Shelf, log: Impressions, users: np.ndarray) -> np.ndarray:
    """Each reader's dot product with every article, `(readers, articles)`.

    Where the user vector depends on the candidate, the reader's latest clicks stand in as candidates, and an article
    gets its best product with their user vectors. Their mean would lose the reader's smaller interests.
    """
    latest = log.histories.last(min(engine.history_length, _PROBES) if engine.per_candidate else 1)
    probes = Ragged.from_rows(latest[i] if len(latest[i]) else [0] for i in range(len(log)))
    vectors = engine.user_vectors(shelf.catalogue, replace(log, candidates=probes), users)
    if not engine.per_candidate:
        return vectors @ shelf.vectors.T
    return np.stack([(own @ shelf.vectors.T).max(axis=0) for own in np.split(vectors, probes.stops[:-1])])


def buzz(shelf: Shelf, heat: np.ndarray, now: np.datetime64) -> np.ndarray:
    """How much each article is in the news: its heat, and up to 1 for being new."""
    published = shelf.articles.published
    out = np.flatnonzero(published <= now)
    result = heat.copy()
    if len(out):  # ages count from the newest article, so that an old catalogue has an order too
        result[out] += np.exp2((published[out] - published[out].max()) / (24 * HOUR))
    return result


def general_appeal(shelf: Shelf, match: np.ndarray, in_the_news: np.ndarray) -> np.ndarray:
    """What to show a reader of whom nothing is known: the much clicked and the new.

    A small term decides where there are no clicks or times: the model's `match` for such a reader, or, if that is the
    same for all articles, how typical an article is.
    """
    if not np.ptp(match):
        match = shelf.likeness(np.arange(0, len(shelf), len(shelf) // 1000 + 1))
    return in_the_news + 0.05 * _standard(match)


def live_shortlist(
    shelf: Shelf, match: np.ndarray, appeal: np.ndarray, allowed: np.ndarray, count: int, cap: int | None
) -> np.ndarray:
    """Rows for a model with signals. How it weighs text against `appeal` is unknown, so several mixes get a share."""
    match, allowed, parts = _standard(match), allowed.copy(), []
    for weight, share in zip(_MIXES, np.array_split(np.arange(count), len(_MIXES)), strict=True):
        limit = cap and -(-cap // len(_MIXES))
        parts.append(best(match + weight * appeal, allowed, len(share), shelf.sections, limit))
        allowed[parts[-1]] = False
    return np.concatenate(parts)


def _standard(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / max(values.std(), 1e-12)
