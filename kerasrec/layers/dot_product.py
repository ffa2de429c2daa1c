"""The usual click predictor."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from kerasrec.backend import Tensor
from kerasrec.layers.functions import Shape, dot, serializable


@serializable
class DotProduct(keras.layers.Layer):
    """Scores `[user, candidates]` in single precision, giving `(batch, candidates)`.

    `user` is `(batch, width)`, or has a vector for each of the `(batch, candidates, width)` candidates.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})

    def call(self, inputs: Sequence[Tensor]) -> Tensor:
        user, candidates = inputs
        return dot(user, candidates) if len(user.shape) == 3 else ops.einsum("bd,bcd->bc", user, candidates)

    def compute_mask(self, inputs: Any, mask: Any = None) -> None:
        return None

    def compute_output_shape(self, inputs_shape: Sequence[Shape]) -> Shape:
        user, candidates = inputs_shape
        if len(candidates) != 3 or user[-1] != candidates[-1]:
            raise ValueError(f"Expected a user vector as wide as the candidates, but got {inputs_shape}.")
        return candidates[:-1]
