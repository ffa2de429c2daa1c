"""Vectors at unit length."""

import keras

from kerasrec.backend import Tensor
from kerasrec.layers import packed


@packed.serializable
class UnitLength(keras.layers.Layer):
    """Keras's `UnitNormalization`, but with a finite gradient for the zero vector of an empty title."""

    def call(self, inputs: Tensor) -> Tensor:
        return packed.unit(inputs)

    def compute_output_shape(self, inputs_shape: packed.Shape) -> packed.Shape:
        return inputs_shape
