"""Vectors at unit length."""

import keras

from kerasrec.backend import Tensor
from kerasrec.layers.functions import Shape, serializable, unit


@serializable
class UnitLength(keras.layers.Layer):
    """Keras's `UnitNormalization`, but with a finite gradient for the zero vector of an empty title."""

    def call(self, inputs: Tensor) -> Tensor:
        return unit(inputs)

    def compute_output_shape(self, inputs_shape: Shape) -> Shape:
        return inputs_shape
