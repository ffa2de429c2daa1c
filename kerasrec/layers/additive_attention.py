"""Attention pooling with a learned query."""

from typing import Any

import keras
from keras import ops

from kerasrec.backend import Tensor
from kerasrec.layers import packed


@packed.serializable
class AdditiveAttention(keras.layers.Layer):
    """Pools a sequence into one vector: `Σ_i softmax_i(v·tanh(W x_i + b)) x_i`.

    Masked steps are never read, and a sequence with no step left gives zeros.

    Args:
        units: The width of `W x`. `None` scores a step as `tanh(v·x_i + b)`, as the LSTUR paper does.

    Call arguments:
        inputs: `(batch, steps, width)`, giving `(batch, width)`.
        mask: `(batch, steps)`, true at real steps. A Keras mask on `inputs` is used by default.
        lanes: For packs, the layout of `(packs, lanes, steps, width)` inputs. Gives `(packs, sequences, width)`.

    Example:

    >>> words = keras.Input((None,), dtype="int32")
    >>> vectors = keras.layers.Embedding(1000, 16, mask_zero=True)(words)
    >>> AdditiveAttention(8)(vectors).shape
    (None, 16)

    Reference: An et al., "Neural News Recommendation with Long- and Short-term User Representations", ACL 2019.
    """

    def __init__(self, units: int | None = 200, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if units is not None and units < 1:
            raise ValueError(f"`units` must be positive or None, but is {units}.")
        self.units = units
        self.supports_masking = True

    def build(self, inputs_shape: packed.Shape) -> None:
        self.kernel = self.add_weight((inputs_shape[-1], self.units or 1), "glorot_uniform", name="kernel")
        self.bias = self.add_weight((self.units or 1,), "zeros", name="bias")
        if self.units:
            self.query = self.add_weight((self.units, 1), "glorot_uniform", name="query")

    def call(self, inputs: Tensor, mask: Tensor | None = None, lanes: packed.Lanes | None = None) -> Tensor:
        if lanes is None:
            states, segments = packed.one_lane(inputs, mask)
            return packed.softmax_pool(states, self.logits(states), segments, 1)[:, 0]
        return packed.softmax_pool(inputs, self.logits(inputs), lanes["segments"], packed.sequence_count(lanes))

    def logits(self, states: Tensor) -> Tensor:
        """Each step's score before the softmax."""
        hidden = ops.tanh(packed.linear(states, self.kernel) + self.bias)
        return (packed.linear(hidden, self.query) if self.units else hidden)[..., 0]

    def start_as_mean(self) -> None:
        """Sets the weights so that every step counts about the same."""
        self.kernel.assign(self.kernel * 0.1)

    def compute_mask(self, inputs: Tensor, mask: Tensor | None = None) -> None:
        return None

    def compute_output_shape(self, inputs_shape: packed.Shape, lanes_shape: object = None) -> packed.Shape:
        if len(inputs_shape) != (3 if lanes_shape is None else 4):
            raise ValueError(f"Expected a tensor of shape (batch, steps, width), but got {inputs_shape}.")
        return (inputs_shape[0], *[None] * (len(inputs_shape) - 3), inputs_shape[-1])

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "units": self.units}
