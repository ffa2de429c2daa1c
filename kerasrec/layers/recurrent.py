"""Recurrent layers that behave alike on every backend, and export. Their weights have the layout of Keras's own."""

from typing import Any

from keras import ops

from kerasrec.backend import Tensor
from kerasrec.layers.functions import Shape, linear, serializable
from kerasrec.layers.sequences import SequenceLayer, Sequences


@serializable
class MaskedGRU(SequenceLayer):
    """The last state of a GRU (`reset_after=True`) over `states` or `[states, initial]`, which an empty sequence keeps.

    >>> MaskedGRU(8)([keras.Input((50, 16)), keras.Input((8,))]).shape
    (None, 8)
    """

    pools, vectors = True, (0, 1)

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units = units

    def build(self, inputs_shape: Shape) -> None:
        self.kernel = self.add_weight((self.shapes(inputs_shape)[0][-1], 3 * self.units), name="kernel")
        self.recurrent_kernel = self.add_weight((self.units, 3 * self.units), "orthogonal", name="recurrent_kernel")
        self.bias = self.add_weight((2, 3 * self.units), "zeros", name="bias")

    def apply(self, sequences: Sequences, *initial: Tensor, training: bool) -> tuple[Tensor, None]:
        return self.recur(
            sequences.map(lambda x: linear(x, self.kernel) + self.bias[0]), *initial, training=training
        ), None

    def recur(self, projected: Sequences, initial: Tensor | None = None, *, training: bool) -> Tensor:
        """The loop, on inputs that have been through `kernel` and the first bias."""
        kernel, bias = (ops.cast(x, self.compute_dtype) for x in (self.recurrent_kernel, self.bias[1]))

        def step(inputs: Tensor, state: Tensor) -> tuple[Tensor]:
            x_update, x_reset, x_new = ops.split(inputs, 3, axis=-1)
            h_update, h_reset, h_new = ops.split(ops.matmul(state, kernel) + bias, 3, axis=-1)
            new = ops.tanh(x_new + ops.sigmoid(x_reset + h_reset) * h_new)
            return (new + ops.sigmoid(x_update + h_update) * (state - new),)

        return projected.scan(step, self.units, [initial], False, training)[1][0]

    def output_width(self, width: Any) -> int:
        return self.units


@serializable
class MaskedBiLSTM(SequenceLayer):
    """A bidirectional LSTM. Returns its states, and the final *cell* states of the two directions.

    >>> [output.shape for output in MaskedBiLSTM(8)(keras.Input((30, 16)))]
    [(None, 30, 16), (None, 16)]
    """

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units = units

    def build(self, inputs_shape: Shape) -> None:
        def open_forget_gate(shape: Shape, dtype: str) -> Tensor:
            return ops.repeat(ops.convert_to_tensor([0, 1, 0, 0], dtype), self.units)

        self.directions = [
            [
                self.add_weight((self.shapes(inputs_shape)[0][-1], 4 * self.units), name=f"{way}_kernel"),
                self.add_weight((self.units, 4 * self.units), "orthogonal", name=f"{way}_recurrent_kernel"),
                self.add_weight((4 * self.units,), open_forget_gate, name=f"{way}_bias"),
            ]
            for way in ("forward", "backward")
        ]

    def apply(self, sequences: Sequences, *_: Tensor, training: bool) -> tuple[tuple[Sequences, Tensor], None]:
        read = [self._read(sequences, backwards, training) for backwards in (False, True)]
        states, memories = (ops.concatenate(pair, axis=-1) for pair in zip(*read, strict=True))
        return (sequences.like(states), memories), None

    def _read(self, sequences: Sequences, backwards: bool, training: bool) -> tuple[Tensor, Tensor]:
        kernel, recurrent_kernel, bias = map(ops.convert_to_tensor, self.directions[backwards])

        def step(projected: Tensor, state: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
            write, forget, new, read = ops.split(projected + ops.matmul(state, recurrent_kernel), 4, axis=-1)
            cell = ops.sigmoid(forget) * cell + ops.sigmoid(write) * ops.tanh(new)
            return ops.sigmoid(read) * ops.tanh(cell), cell

        projected = sequences.map(lambda x: linear(x, kernel) + bias)
        states, (_, memory) = projected.scan(step, self.units, [None, None], backwards, training)
        return states, memory

    def compute_output_shape(self, inputs_shape: Any) -> tuple[Shape, Shape]:
        *leading, steps, _ = self.shapes(inputs_shape)[0]
        return (*leading, steps, 2 * self.units), (*leading, 2 * self.units)
