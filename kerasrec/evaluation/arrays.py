"""A log as plain padded arrays."""

import numpy as np

from kerasrec.batching.groups import EMPTY, at
from kerasrec.data.log import Impressions
from kerasrec.data.ragged import Ragged
from kerasrec.features.encoded import Catalogue
from kerasrec.models.ranker import Ranker


def arrays(model: Ranker, log: Impressions, *, replay_clicks: bool = True) -> dict[str, np.ndarray]:
    """What `model.predict` takes, with a row per impression. An article is repeated wherever it occurs, so this is for
    small logs: `kerasrec.score` gives the same scores far faster.

    An article's feature `X` is there as `history_X` and `candidates_X`, under `history_mask` and `candidates_mask`.
    """
    requests, slots = model.requests(log), max(log.candidates.lengths.max(initial=0), 1)
    result, lists = requests.at(np.arange(len(log))), {"candidates": log.candidates.padded(slots, EMPTY)}
    if requests.history_length:
        lists["history"] = requests.histories.padded(requests.history_length, EMPTY)
    for role, rows in lists.items():
        used, places = np.unique(np.maximum(rows, 0), return_inverse=True)
        features = padded_features(model, model.features.catalogue(log.articles), used)
        result |= {f"{role}_{name}": at(x, np.where(rows < 0, EMPTY, places), 0) for name, x in features.items()}
        result[f"{role}_mask"] = rows != EMPTY
    if model.signals:
        clicks = replay_clicks and log.clicked is not None
        signals = model.signals.before(log, clicks).replay(log, clicks)
        places = Ragged.from_lengths(np.arange(len(signals)), log.candidates.lengths).padded(slots, EMPTY)
        result["signals"] = at(signals, places, 0)
    return result


def padded_features(model: Ranker, catalogue: Catalogue, rows: np.ndarray) -> dict[str, np.ndarray]:
    """What `model.news_encoder` takes for some articles, and any other features of theirs."""
    features = {name: array[rows] for name, array in catalogue.arrays.items()}
    for name in catalogue.sequences.keys() & model.news_encoder.input.keys():
        ids = catalogue.sequences[name].take(rows).padded(model.news_encoder.input[name].shape[1], EMPTY)
        features |= {name: np.maximum(ids, 0), f"{name}_mask": ids != EMPTY}
    return features
