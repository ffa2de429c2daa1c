"""The gate by which one text selects from another."""

from collections.abc import Sequence

import keras
from keras import ops

from kerasrec.backend import Tensor
from kerasrec.layers import packed


@packed.serializable
class CrossSelectionGate(keras.layers.Layer):
    """Gates each state of a sequence with the memory of another: `sigmoid(W_h h_i + W_m m + b) ⊙ h_i`.

    The output has the shape of the states, and keeps their Keras mask.

    Call arguments:
        inputs: `[states, memory]`, of shapes `(batch, steps, width)` and `(batch, memory_width)`.
        lanes: For packs, the layout of `(packs, lanes, steps, width)` states, with a memory per sequence.

    Example:

    >>> title_states, abstract_memory = keras.Input((32, 16)), keras.Input((8,))
    >>> CrossSelectionGate()([title_states, abstract_memory]).shape
    (None, 32, 16)

    Reference: Mao, Zeng and Wong, "Neural News Recommendation with Collaborative News Encoding and Structural User
    Encoding", Findings of EMNLP 2021.
    """

    def build(self, inputs_shape: Sequence[packed.Shape]) -> None:
        states, memory = inputs_shape if len(inputs_shape) == 2 else ((), ())
        if len(states) not in (3, 4) or len(memory) != len(states) - 1:
            raise ValueError(f"Expected [(batch, steps, width), (batch, memory_width)], but got {inputs_shape}.")
        self.kernel = self.add_weight((states[-1], states[-1]), "glorot_uniform", name="kernel")
        self.memory_kernel = self.add_weight((memory[-1], states[-1]), "glorot_uniform", name="memory_kernel")
        self.bias = self.add_weight((states[-1],), "zeros", name="bias")

    def call(self, inputs: Sequence[Tensor], mask: Tensor | None = None, lanes: packed.Lanes | None = None) -> Tensor:
        states, memory = inputs
        selection = packed.linear(memory, self.memory_kernel) + self.bias
        selection = selection[:, None] if lanes is None else packed.gather(selection, lanes["segments"])
        return ops.sigmoid(packed.linear(states, self.kernel) + selection) * states

    def compute_mask(self, inputs: Sequence[Tensor], mask: Tensor | None = None) -> Tensor | None:
        return packed.first_mask(mask)

    def compute_output_shape(self, inputs_shape: Sequence[packed.Shape]) -> packed.Shape:
        return inputs_shape[0]
