"""A convolution over words that multiplies each distinct word once."""

from typing import Any

import keras
from keras import ops

from kerasrec.backend import Tensor
from kerasrec.layers import packed


@packed.serializable
class LaneConvolution(keras.layers.Layer):
    """`Conv1D(filters, window, padding="same", activation="relu")` on each sequence in the lanes.

    Takes the table of distinct words, `(packs, words, width)`, and gives `(packs, lanes, steps, filters)`.
    """

    def __init__(self, filters: int, window: int = 3, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.filters, self.window = filters, window

    def build(self, table_shape: packed.Shape) -> None:
        self.kernel = self.add_weight((self.window, table_shape[-1], self.filters), "glorot_uniform", name="kernel")
        self.bias = self.add_weight((self.filters,), "zeros", name="bias")

    def call(self, table: Tensor, lanes: packed.Lanes) -> Tensor:
        table = ops.pad(table, ((0, 0), (1, 0), (0, 0)))  # a row of zeros for what lies past a sequence's ends
        total = self.bias
        for tap in range(self.window):
            by = tap - (self.window - 1) // 2
            inside = ops.equal(packed.shifted(lanes["segments"], by), lanes["segments"])
            rows = ops.where(inside, packed.shifted(lanes["items"], by) + 1, 0)
            total = packed.gather(packed.linear(table, self.kernel[tap]), rows) + total
        return ops.relu(total)

    def compute_output_shape(self, table_shape: packed.Shape) -> packed.Shape:
        return (table_shape[0], None, None, self.filters)
