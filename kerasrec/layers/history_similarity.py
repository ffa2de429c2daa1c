"""How alike a candidate and a history are."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from kerasrec.backend import Tensor
from kerasrec.layers.functions import Shape, real_steps, serializable, unit


@serializable
class HistorySimilarity(keras.layers.Layer):
    """For `[history, candidates]`, each candidate's mean cosine to the history, the highest, and the mean of the three
    highest: `(batch, candidates, 3)`, and zeros for an empty history. No gradient flows back."""

    def call(self, inputs: Sequence[Tensor], mask: Any = None) -> Tensor:
        history, candidates = (unit(ops.stop_gradient(vectors)) for vectors in inputs)
        real = real_steps(history, mask)[:, None]
        cosines = ops.cast(ops.einsum("bcd,btd->bct", candidates, history), "float32")
        length = ops.sum(ops.cast(real, "float32"), axis=-1)
        three_or_more = ops.pad(ops.where(real, cosines, -2), ((0, 0), (0, 0), (0, 2)), constant_values=-2)
        highest, _ = ops.top_k(three_or_more, 3)
        highest = ops.where(highest > -2, highest, 0)
        mean = ops.sum(ops.where(real, cosines, 0), axis=-1) / ops.maximum(length, 1)
        figures = [mean, highest[..., 0], ops.sum(highest, axis=-1) / ops.clip(length, 1, 3)]
        return ops.cast(ops.stack(figures, axis=-1), self.compute_dtype)

    def compute_mask(self, inputs: Any, mask: Any = None) -> None:
        return None

    def compute_output_shape(self, inputs_shape: Sequence[Shape]) -> Shape:
        return (*inputs_shape[1][:-1], 3)
