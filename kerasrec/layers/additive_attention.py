"""Attention pooling with a learned query."""

from typing import Any

from keras import ops

from kerasrec.backend import Tensor
from kerasrec.layers.functions import Shape, linear, serializable
from kerasrec.layers.sequences import SequenceLayer, Sequences


@serializable
class AdditiveAttention(SequenceLayer):
    """Pools `(..., steps, width)` into `(..., width)`: `Σ_i softmax_i(v·tanh(W x_i + b)) x_i`, or zeros if empty.

    Args:
        units: The width of `W x`. `None` scores a step as `tanh(v·x_i + b)`, as the LSTUR paper does.

    >>> vectors = keras.layers.Embedding(1000, 16, mask_zero=True)(keras.Input((30,), dtype="int32"))
    >>> [output.shape for output in AdditiveAttention(8)(vectors, return_attention_scores=True)]
    [(None, 16), (None, 30)]

    Reference: An et al., "Neural News Recommendation with Long- and Short-term User Representations", ACL 2019.
    """

    pools = True

    def __init__(self, units: int | None = 200, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if units is not None and units < 1:
            raise ValueError(f"`units` must be positive or None, but is {units}.")
        self.units = units

    def build(self, inputs_shape: Shape) -> None:
        self.kernel = self.add_weight((self.shapes(inputs_shape)[0][-1], self.units or 1), name="kernel")
        self.bias = self.add_weight((self.units or 1,), "zeros", name="bias")
        if self.units:
            self.query = self.add_weight((self.units, 1), name="query")

    def apply(self, sequences: Sequences, *_: Tensor, training: bool) -> tuple[Tensor, Tensor]:
        logits = sequences.map(lambda x: ops.tanh(linear(x, self.kernel) + self.bias))
        logits = logits.map(lambda x: linear(x, self.query)) if self.units else logits
        weights = sequences.softmax(logits.values[..., 0])
        return sequences.sum(weights), weights
