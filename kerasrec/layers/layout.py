"""Layers that move rows between a table, lanes and a padded batch."""

from typing import Any

import keras
from keras import ops

from kerasrec.backend import Tensor
from kerasrec.layers import packed


@packed.serializable
class ToLanes(keras.layers.Layer):
    """Lays the rows of a table, `(packs, rows, width)`, out in lanes: `(packs, lanes, steps, width)`."""

    def call(self, table: Tensor, lanes: packed.Lanes) -> Tensor:
        return packed.gather(table, lanes["items"])

    def compute_output_shape(self, table_shape: packed.Shape) -> packed.Shape:
        return (table_shape[0], None, None, *table_shape[2:])


@packed.serializable
class ToPadded(keras.layers.Layer):
    """The sequences as an ordinary right-padded batch, `(packs * sequences, steps, ...)`, and its mask.

    With `never_empty`, an empty sequence counts as one step of zeros. On a mask that is all false, stock layers give
    NaN, or differ between the backends.
    """

    def __init__(self, never_empty: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.never_empty = never_empty

    def call(self, table: Tensor, lanes: packed.Lanes) -> tuple[Tensor, Tensor]:
        steps = ops.shape(lanes["items"])[2]
        places = packed.padded_places(lanes["spans"], steps)
        rows = packed.gather(table, packed.gather(packed.flatten(lanes["items"]), places))
        rows, mask = ops.reshape(rows, (-1, steps, *table.shape[2:])), ops.reshape(places >= 0, (-1, steps))
        rows = ops.where(mask[..., None] if len(table.shape) == 3 else mask, rows, 0)
        return rows, ops.logical_or(mask, ops.arange(steps, dtype="int32") < 1) if self.never_empty else mask

    def compute_output_spec(self, table: Tensor, lanes: packed.Lanes) -> tuple[Tensor, Tensor]:
        dtype = self.compute_dtype if keras.backend.is_float_dtype(table.dtype) else table.dtype
        return keras.KerasTensor((None, None, *table.shape[2:]), dtype), keras.KerasTensor((None, None), "bool")


@packed.serializable
class ToBatch(keras.layers.Layer):
    """Takes a row per sequence, `(packs, sequences, width)`, to the order of a padded batch: `(batch, width)`."""

    def call(self, vectors: Tensor) -> Tensor:
        return ops.reshape(vectors, (-1, vectors.shape[-1]))

    def compute_output_shape(self, vectors_shape: packed.Shape) -> packed.Shape:
        return (None, vectors_shape[-1])


@packed.serializable
class ToPacks(keras.layers.Layer):
    """Takes a padded batch's result, `(packs * sequences, width)`, back to `(packs, sequences, width)`."""

    def call(self, vectors: Tensor, lanes: packed.Lanes) -> Tensor:
        return ops.reshape(vectors, (*ops.shape(lanes["spans"])[:2], vectors.shape[-1]))

    def compute_output_shape(self, vectors_shape: packed.Shape) -> packed.Shape:
        return (None, None, vectors_shape[-1])
