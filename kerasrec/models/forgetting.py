"""Removes a reader from a model."""

import numpy as np

from kerasrec.layers import MaskedUserEmbedding
from kerasrec.models.growth import new_optimizer
from kerasrec.models.ranker import Ranker


def forget(model: Ranker, user_id: str) -> bool:
    """Removes a reader's id, vector and signal state in place, and returns whether the model held any of them.

    The reader is then scored as a stranger, and every other reader as before. An optimizer that has state is replaced,
    since its moments have a row for the reader too.
    """
    (row,) = model.lexicon.rows("user", np.array([user_id], object))
    if row:
        model.lexicon.tables["user"] = model.lexicon.tables["user"].delete(row - 1)
        for layer in model.user_encoder.layers:
            if isinstance(layer, MaskedUserEmbedding):
                others = np.delete(layer.get_weights()[0], row, axis=0)
                layer.embeddings.assign(np.pad(others, ((0, 1), (0, 0))))  # a variable cannot shrink
        if model.compiled and model.optimizer.built:
            model.compile(new_optimizer(model), model.loss)
    visited = model.signals is not None and model.signals.forget(user_id)
    return bool(row) or visited
