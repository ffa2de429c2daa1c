"""Values for a whole catalogue at the cost of a matrix product: exact scores where that can be, or else estimates."""

from dataclasses import replace

import numpy as np

from kerasrec.data.ragged import Ragged
from kerasrec.data.tables import Impressions
from kerasrec.serving.engine import SLOTS, Engine
from kerasrec.serving.rules import HOUR, best
from kerasrec.serving.shelf import Shelf

_HEAT_WEIGHTS = (0.0, 1.0, 8.0)


def text_matches(engine: Engine, shelf: Shelf, log: Impressions, users: np.ndarray) -> np.ndarray:
    """Each reader's dot product with every article, `(readers, articles)`.

    Where the user vector depends on the candidate, the reader's latest clicks stand in as candidates, and the mean of
    their user vectors is used.
    """
    probes = Ragged.from_rows(log.histories[i][-SLOTS:] if log.histories.lengths[i] else [0] for i in range(len(log)))
    vectors = engine.user_vectors(shelf.catalogue, replace(log, candidates=probes), users)
    return (np.add.reduceat(vectors, probes.starts) / probes.lengths[:, None].astype(np.float32)) @ shelf.vectors.T


def general_appeal(shelf: Shelf, match: np.ndarray, heat: np.ndarray, now: np.datetime64) -> np.ndarray:
    """What to show a reader of whom nothing is known: the much clicked and the new.

    A small third term decides where there are no clicks or times: the model's `match` for such a reader, or, if that
    is the same for all articles, how typical an article is.
    """
    ages = np.nan_to_num((now - shelf.articles.published) / HOUR, nan=np.inf)
    ages[ages < 0] = np.inf
    newest = ages.min()  # ages count from here, so that an old catalogue has an order too
    freshness = np.exp2((newest - ages) / 24) if np.isfinite(newest) else 0
    if not np.ptp(match):
        match = shelf.likeness(np.arange(0, len(shelf), len(shelf) // 1000 + 1))
    return (heat + freshness + 0.05 * _standard(match)).astype(np.float32)


def live_shortlist(
    shelf: Shelf, match: np.ndarray, appeal: np.ndarray, allowed: np.ndarray, count: int, cap: int | None
) -> np.ndarray:
    """Rows for a model with signals. How it weighs text against `appeal` is unknown, so several mixes get a share."""
    match, allowed, parts = _standard(match), allowed.copy(), []
    for weight, share in zip(_HEAT_WEIGHTS, np.array_split(np.arange(count), len(_HEAT_WEIGHTS)), strict=True):
        limit = cap and -(-cap // len(_HEAT_WEIGHTS))
        parts.append(best(match + weight * appeal, allowed, len(share), shelf.sections, limit))
        allowed[parts[-1]] = False
    return np.concatenate(parts)


def _standard(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / max(values.std(), 1e-12)
