"""A convolution that keeps the mask."""

from functools import partial
from typing import Any

from keras import activations

from kerasrec.backend import Tensor
from kerasrec.layers.functions import Shape, linear, serializable
from kerasrec.layers.sequences import SequenceLayer, Sequences


@serializable
class MaskedConv1D(SequenceLayer):
    """`Conv1D(filters, window, padding="same", activation=activation)`, which reads masked steps as zeros.

    >>> MaskedConv1D(8)(keras.Input((30, 16))).shape
    (None, 30, 8)
    """

    def __init__(self, filters: int, window: int = 3, activation: str | None = "relu", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.filters, self.window, self.activation = filters, window, activation

    def build(self, inputs_shape: Shape) -> None:
        self.kernel = self.add_weight((self.window, self.shapes(inputs_shape)[0][-1], self.filters), name="kernel")
        self.bias = self.add_weight((self.filters,), "zeros", name="bias")

    def apply(self, sequences: Sequences, *_: Tensor, training: bool) -> tuple[Sequences, None]:
        total = self.bias
        for tap in range(self.window):
            total = sequences.shifted(tap - (self.window - 1) // 2, partial(linear, kernel=self.kernel[tap])) + total
        return sequences.like(activations.get(self.activation)(total)), None

    def output_width(self, width: Any) -> int:
        return self.filters
