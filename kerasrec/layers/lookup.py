"""An embedding table that behaves alike on every backend."""

import keras
from keras import ops

from kerasrec.backend import Tensor
from kerasrec.layers.functions import serializable


def rows_of(table: Tensor, ids: Tensor) -> Tensor:
    """The rows of a weight. An id outside the table reads row 0, where JAX would give NaN and the others an error."""
    ids = ops.cast(ids, "int32")
    # The reshape makes the gradient dense. Given a sparse one, Adam on TensorFlow oversteps wherever an id repeats.
    dense = ops.reshape(ops.convert_to_tensor(table), table.shape)
    return ops.take(dense, ops.where(ids < table.shape[0], ops.maximum(ids, 0), 0), axis=0)


@serializable
class Lookup(keras.layers.Embedding):
    """An `Embedding` whose row 0 stands for everything unknown.

    >>> Lookup(1000, 16)(keras.Input((30,), dtype="int32")).shape
    (None, 30, 16)
    """

    def call(self, inputs: Tensor) -> Tensor:
        return ops.cast(rows_of(self.embeddings, inputs), self.compute_dtype)
