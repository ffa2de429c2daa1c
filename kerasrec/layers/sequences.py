"""What a layer can do with a batch of sequences, whatever their layout in memory."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import keras
from keras import ops

from kerasrec import backend
from kerasrec.backend import Tensor
from kerasrec.layers.functions import Shape, masked_softmax, real_steps, where_real

Step = Callable[..., tuple[Tensor, ...]]


class Sequences:
    """Padded `(batch, steps, width)` values with their mask. `models.packed.Packed` does the same without padding."""

    def __init__(self, values: Tensor, mask: Tensor) -> None:
        self.values, self.mask = values, mask

    def like(self, values: Tensor) -> Self:
        """The same sequences with other values."""
        return type(self)(values, self.mask)

    def map(self, function: Callable[[Tensor], Tensor]) -> Self:
        """Applies a function of one vector."""
        return self.like(function(self.values))

    def shifted(self, by: int, linear: Callable[[Tensor], Tensor]) -> Tensor:
        """At each step, a linear map of the value `by` steps later, or zeros past the sequence's ends."""
        return linear(shifted(self.padded(), by, 0))

    def spread(self, vectors: Tensor) -> Tensor:
        """A vector per sequence, at each of its steps."""
        return vectors[:, None]

    def together(self) -> Tensor:
        """`(batch, steps, steps)`: whether a step may read another."""
        return self.mask[:, None]

    def softmax(self, logits: Tensor) -> Tensor:
        """Over each sequence's steps. A third axis, such as heads, has a softmax for each of its columns."""
        mask = self.mask[:, None] if len(logits.shape) == 3 else self.mask
        return ops.swapaxes(masked_softmax(ops.swapaxes(logits, 1, -1), mask), 1, -1)

    def sum(self, weights: Tensor) -> Tensor:
        """Each sequence's weighted sum."""
        return ops.matmul(weights[:, None], where_real(self.mask, self.values))[:, 0]

    def scan(
        self, step: Step, units: int, initial: Sequence[Tensor | None], backwards: bool, training: bool
    ) -> tuple[Tensor, list[Tensor]]:
        """Runs `states = step(value, *states)`. Returns the first state at every step, and the final states."""

        def masked(*arguments: Tensor) -> tuple[Tensor, ...]:
            *states, value, real = arguments
            return tuple(where_real(real, new, old) for new, old in zip(step(value, *states), states, strict=True))

        zeros = ops.zeros((ops.shape(self.values)[0], units), self.values.dtype)
        inputs = [in_order(swapped(x), backwards) for x in (self.values, self.mask)]
        series = backend.scan(masked, [zeros if state is None else state for state in initial], inputs)
        return swapped(in_order(series[0], backwards)), [states[-1] for states in series]

    def padded(self) -> Tensor:
        return where_real(self.mask, self.values)


def shifted(values: Tensor, by: int, fill: int) -> Tensor:
    reach, rest = abs(by), [(0, 0)] * (len(values.shape) - 2)
    padded = ops.pad(values, [(0, 0), (reach, reach), *rest], constant_values=fill)
    return padded[:, reach + by : reach + by + ops.shape(values)[1]]


def swapped(values: Tensor) -> Tensor:
    return ops.transpose(values, (1, 0, *range(2, len(values.shape))))


def in_order(series: Tensor, backwards: bool) -> Tensor:
    return ops.flip(series, 0) if backwards else series


class SequenceLayer(keras.layers.Layer):
    """A layer on `(..., steps, width)` sequences, which is written once, in `apply`, for padded and packed ones.

    Masked steps are never read, and are zero in an output. `inputs` is the sequences, or a list of them and a
    `(..., width)` vector for each, whose leading axes may be 1.
    """

    pools = False
    """Whether the first output is a vector per sequence."""
    vectors: tuple[int, ...] = (0,)
    """How many vectors may follow the sequences in `inputs`."""

    def apply(self, sequences: Sequences, *vectors: Tensor, training: bool) -> tuple[Any, Any]:
        """The output, and the attention weights or `None`."""
        raise NotImplementedError

    def shapes(self, inputs_shape: Any) -> list[Shape]:
        """The inputs' shapes as a list, once they are known to fit."""
        first, *others = inputs_shape if isinstance(inputs_shape[0], list | tuple) else [inputs_shape]
        if len(first) < 3 or len(others) not in self.vectors or any(len(x) != len(first) - 1 for x in others):
            vectors = " and a (..., width) vector for each" * max(self.vectors)
            raise ValueError(f"Expected (..., steps, width) sequences{vectors}, but got {inputs_shape}.")
        return [tuple(shape) for shape in (first, *others)]

    def call(
        self,
        inputs: Any,
        mask: Any = None,
        training: bool = False,
        return_attention_scores: bool = False,
        packed: Any = None,
    ) -> Any:
        values, *vectors = keras.tree.flatten(inputs)
        if packed is not None:
            return self.apply(packed.with_table(values), *vectors, training=training)[0]
        *leading, steps, _ = ops.shape(values)
        sequences = Sequences(
            ops.reshape(values, (-1, steps, values.shape[-1])), ops.reshape(real_steps(values, mask), (-1, steps))
        )
        vectors = [ops.reshape(ops.broadcast_to(x, (*leading, x.shape[-1])), (-1, x.shape[-1])) for x in vectors]

        def restored(output: Any) -> Tensor:
            output = output.padded() if isinstance(output, Sequences) else output
            return ops.reshape(output, (*leading, *ops.shape(output)[1:]))

        output, weights = self.apply(sequences, *vectors, training=training)
        output = keras.tree.map_structure(restored, output)
        return (output, restored(weights)) if return_attention_scores else output

    def compute_output_spec(self, inputs: Any, *_: Any, return_attention_scores: bool = False, **__: Any) -> Any:
        shapes = self.shapes([x.shape for x in keras.tree.flatten(inputs)])
        shape = self.compute_output_shape(shapes)
        shape = (shape, self.attention_shape(shapes[0])) if return_attention_scores else shape
        return keras.tree.map_shape_structure(lambda axes: keras.KerasTensor(axes, self.compute_dtype), shape)

    def compute_output_shape(self, inputs_shape: Any) -> Any:
        shape = self.shapes(inputs_shape)[0]
        return (*shape[: -1 - self.pools], self.output_width(shape[-1]))

    def output_width(self, width: Any) -> Any:
        return width

    def attention_shape(self, shape: Shape) -> Shape:
        return shape[:-1]

    def compute_mask(self, inputs: Any, mask: Any = None) -> Tensor | None:
        return None if self.pools else keras.tree.flatten(mask)[0]
