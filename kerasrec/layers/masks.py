"""Layers that attach a Keras mask to a tensor, and take it off again."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from kerasrec.backend import Tensor
from kerasrec.layers.functions import Shape, real_steps, serializable, where_real


@serializable
class WithMask(keras.layers.Layer):
    """Takes `[values, mask]`. Gives the values with that Keras mask, and unless `zero` is off, zeros under it."""

    def __init__(self, zero: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.zero = zero

    def call(self, inputs: Sequence[Tensor]) -> Tensor:
        return where_real(inputs[1], inputs[0]) if self.zero else ops.copy(inputs[0])

    def compute_mask(self, inputs: Sequence[Tensor], mask: Any = None) -> Tensor:
        return inputs[1]

    def compute_output_shape(self, inputs_shape: Sequence[Shape]) -> Shape:
        return inputs_shape[0]


@serializable
class GetMask(keras.layers.Layer):
    """The Keras mask of `(..., steps, width)` as a tensor, which is all true if there is none."""

    def call(self, inputs: Tensor, mask: Tensor | None = None) -> Tensor:
        return real_steps(inputs, mask)

    def compute_mask(self, inputs: Tensor, mask: Any = None) -> None:
        return None

    def compute_output_spec(self, inputs: Tensor, mask: Any = None) -> Tensor:
        return keras.KerasTensor(inputs.shape[:-1], "bool")


@serializable
class NeverEmpty(keras.layers.Layer):
    """A mask in which an empty sequence has one step. On none, stock layers give NaN, or differ between backends."""

    def call(self, real: Tensor) -> Tensor:
        first = ops.arange(ops.shape(real)[-1], dtype="int32") < 1
        return ops.logical_or(real, ops.logical_and(first, ops.logical_not(ops.any(real, axis=-1, keepdims=True))))

    def compute_output_spec(self, real: Tensor) -> Tensor:
        return keras.KerasTensor(real.shape, "bool")
