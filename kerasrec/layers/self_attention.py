"""Multi-head self-attention within each sequence of a lane."""

from typing import Any

import keras
import numpy as np
from keras import ops

from kerasrec.backend import Tensor
from kerasrec.layers import packed


@packed.serializable
class LaneSelfAttention(keras.layers.Layer):
    """Scaled dot-product self-attention with its heads joined and no output projection, as in NRMS.

    Takes a table of distinct rows, `(packs, rows, width)`, and gives `(packs, lanes, steps, heads * head_dim)`.
    """

    def __init__(self, heads: int, head_dim: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.heads, self.head_dim = heads, head_dim

    def build(self, table_shape: packed.Shape) -> None:
        shape = (table_shape[-1], self.heads * self.head_dim)
        self.kernels = [self.add_weight(shape, "glorot_uniform", name=name) for name in ("query", "key", "value")]

    def call(self, table: Tensor, lanes: packed.Lanes) -> Tensor:
        places = ops.shape(lanes["items"])
        query, key, value = (
            ops.reshape(
                packed.gather(packed.linear(table, kernel), lanes["items"]), (*places, self.heads, self.head_dim)
            )
            for kernel in self.kernels
        )
        together = ops.equal(lanes["segments"][:, :, None, :, None], lanes["segments"][:, :, None, None, :])
        weights = packed.masked_softmax(ops.einsum("plqhd,plkhd->plhqk", query * self.head_dim**-0.5, key), together)
        mixed = ops.einsum("plhqk,plkhd->plqhd", weights, value)
        return ops.reshape(mixed, (*places, self.heads * self.head_dim))

    def start_as_mean(self) -> None:
        """Sets the weights so that, for small inputs, every step gets about the sequence's mean."""
        self.kernels[2].assign(np.eye(*self.kernels[2].shape))

    def compute_output_shape(self, table_shape: packed.Shape) -> packed.Shape:
        return (table_shape[0], None, None, self.heads * self.head_dim)
