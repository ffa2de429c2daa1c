"""Takes a GRU's input projection out of the user encoder, so that scoring pays for it once per article."""

from typing import Any
from weakref import WeakKeyDictionary

import keras
import numpy as np

from kerasrec.data.ragged import Ragged, slices
from kerasrec.layers.recurrent import LaneGRU

_rests: WeakKeyDictionary[keras.Model, keras.Model | None] = WeakKeyDictionary()


class _OtherReader(Exception):
    """Another layer needs the news vectors as they are."""


def split(encoder: keras.Model, vectors: np.ndarray, histories: Ragged) -> tuple[keras.Model, np.ndarray]:
    """A model and a table, which give for `histories` what the user encoder gives on the news `vectors`.

    Unless a GRU alone reads the news vectors, these are the encoder and the vectors themselves.
    """
    grus = [layer for layer in encoder.layers if isinstance(layer, LaneGRU)]
    if encoder not in _rests:
        _rests[encoder] = _rest(encoder, grus[0]) if len(grus) == 1 else None
    if (rest := _rests[encoder]) is None:
        return encoder, vectors
    kernel, _, (bias, _) = grus[0].get_weights()
    table, read = np.zeros((len(vectors), len(bias)), np.float32), np.flatnonzero(histories.holds(len(vectors)))
    for rows in slices(len(read), 4096):
        table[read[rows]] = vectors[read[rows]] @ kernel + bias
    return rest, table


def _rest(encoder: keras.Model, gru: LaneGRU) -> keras.Model | None:
    shapes = {name: tensor.shape for name, tensor in encoder.input.items()} | {"news": (None, None, 3 * gru.units)}
    inputs = {
        name: keras.Input(batch_shape=shapes[name], dtype=tensor.dtype, name=name)
        for name, tensor in encoder.input.items()
    }

    def call(layer: keras.Operation, *arguments: Any, **options: Any) -> Any:
        reads_news = any(tensor is inputs["news"] for tensor in keras.tree.flatten([arguments, options]))
        if reads_news != (layer is gru):
            raise _OtherReader
        return layer(*arguments, **options, **({"projected": True} if reads_news else {}))

    try:
        return keras.models.clone_model(encoder, inputs, clone_function=lambda layer: layer, call_function=call)
    except _OtherReader:
        return None
