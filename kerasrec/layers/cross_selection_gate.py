"""The gate by which one text selects from another."""

from typing import Any

from keras import ops

from kerasrec.backend import Tensor
from kerasrec.layers.functions import linear, serializable
from kerasrec.layers.sequences import SequenceLayer, Sequences


@serializable
class CrossSelectionGate(SequenceLayer):
    """Gates each of `[states, memory]`'s states with its sequence's memory: `sigmoid(W_h h_i + W_m m + b) ⊙ h_i`.

    >>> title_states, abstract_memory = keras.Input((32, 16)), keras.Input((8,))
    >>> CrossSelectionGate()([title_states, abstract_memory]).shape
    (None, 32, 16)

    Reference: Mao, Zeng and Wong, "Neural News Recommendation with Collaborative News Encoding and Structural User
    Encoding", Findings of EMNLP 2021.
    """

    vectors = (1,)

    def build(self, inputs_shape: Any) -> None:
        states, memory = self.shapes(inputs_shape)
        self.kernel = self.add_weight((states[-1], states[-1]), name="kernel")
        self.memory_kernel = self.add_weight((memory[-1], states[-1]), name="memory_kernel")
        self.bias = self.add_weight((states[-1],), "zeros", name="bias")

    def apply(self, states: Sequences, *memory: Tensor, training: bool) -> tuple[Sequences, Sequences]:
        selection = states.spread(linear(memory[0], self.memory_kernel) + self.bias)
        gates = ops.sigmoid(linear(states.values, self.kernel) + selection)
        return states.like(gates * states.values), states.like(gates)

    def attention_shape(self, shape: Any) -> Any:
        return shape
