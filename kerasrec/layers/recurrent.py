"""Recurrent layers that run along lanes and start afresh at each sequence.

Their input is a table of distinct words or articles, `(packs, rows, width)`, so each row is projected once. The weights
have the layout of Keras's own `GRU` and `LSTM`.
"""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import ops

from kerasrec import backend
from kerasrec.backend import Tensor
from kerasrec.layers import packed


def _run(
    cell: Callable[..., tuple[Tensor, ...]],
    states: list[Tensor],
    segments: Tensor,
    lookups: list[tuple[Tensor, Tensor]],
    training: bool,
) -> list[Tensor]:
    """Every step's `states = cell(*states, fresh, *rows)`, as `(steps, packs * lanes, units)`.

    `fresh` tells where a sequence starts. `rows` has a row from each pair of a table and its indices in `lookups`.
    """

    def by_step(places: Tensor) -> Tensor:
        return ops.reshape(ops.transpose(places, (2, 0, 1)), (ops.shape(places)[2], -1))

    fresh = by_step(ops.not_equal(segments, packed.shifted(segments, -1)))[..., None]
    tables, indices = zip(*(packed.joined(*lookup) for lookup in lookups), strict=True)

    def rows(*chosen: Tensor) -> list[Tensor]:
        return [backend.take(table, index) for table, index in zip(tables, chosen, strict=True)]

    def look_up_and_step(*arguments: Tensor) -> tuple[Tensor, ...]:
        return cell(*arguments[: -len(tables)], *rows(*arguments[-len(tables) :]))

    # Looking rows up step by step keeps them in the cache, but its gradient would fill a whole table at every step.
    if training:
        return backend.scan(cell, states, [fresh, *rows(*map(by_step, indices))])
    return backend.scan(look_up_and_step, states, [fresh, *map(by_step, indices)])


def _zeros(lanes: packed.Lanes, units: int, dtype: str) -> Tensor:
    packs, count, _ = ops.shape(lanes["segments"])
    return ops.zeros((packs * count, units), dtype)


def _by_pack(series: Tensor, packs: int) -> Tensor:
    """`(steps, packs * lanes, width)` to `(packs, steps, lanes, width)`."""
    steps, rows, width = ops.shape(series)
    return ops.transpose(ops.reshape(series, (steps, packs, rows // packs, width)), (1, 0, 2, 3))


def _final(series: Tensor, lanes: packed.Lanes, otherwise: Tensor, backwards: bool = False) -> Tensor:
    """The state in `series` once each sequence has been read, or `otherwise` for an empty sequence."""
    packs, count, steps = ops.shape(lanes["segments"])
    first, length = lanes["spans"][..., 0], lanes["spans"][..., 1]
    step = steps - 1 - first % steps if backwards else first % steps + length - 1
    states = packed.gather(packed.flatten(_by_pack(series, packs)), step * count + first // steps)
    return ops.where(length[..., None] > 0, states, otherwise)


@packed.serializable
class LaneGRU(keras.layers.Layer):
    """The last state of a GRU (`reset_after=True`) over each sequence: `(packs, sequences, units)`.

    A sequence starts from its row of `initial`, or from zeros. That is also the result for an empty sequence.
    With `projected`, the table has already been through `kernel` and the first bias.
    """

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units = units

    def build(self, table_shape: packed.Shape) -> None:
        self.kernel = self.add_weight((table_shape[-1], 3 * self.units), "glorot_uniform", name="kernel")
        self.recurrent_kernel = self.add_weight((self.units, 3 * self.units), "orthogonal", name="recurrent_kernel")
        self.bias = self.add_weight((2, 3 * self.units), "zeros", name="bias")

    def call(
        self,
        table: Tensor,
        lanes: packed.Lanes,
        initial: Tensor | None = None,
        projected: bool = False,
        training: bool = False,
    ) -> Tensor:
        recurrent_kernel, recurrent_bias = ops.convert_to_tensor(self.recurrent_kernel), self.bias[1]

        def step(state: Tensor, fresh: Tensor, inputs: Tensor, start: Tensor = 0) -> tuple[Tensor]:
            state = ops.where(fresh, start, state)
            x_update, x_reset, x_new = ops.split(inputs, 3, axis=-1)
            h_update, h_reset, h_new = ops.split(ops.matmul(state, recurrent_kernel) + recurrent_bias, 3, axis=-1)
            new = ops.tanh(x_new + ops.sigmoid(x_reset + h_reset) * h_new)
            return (new + ops.sigmoid(x_update + h_update) * (state - new),)

        lookups = [(table if projected else packed.linear(table, self.kernel) + self.bias[0], lanes["items"])]
        if initial is not None:
            lookups.append((initial, lanes["segments"]))
        (states,) = _run(step, [_zeros(lanes, self.units, self.compute_dtype)], lanes["segments"], lookups, training)
        return _final(states, lanes, 0 if initial is None else initial)

    def start_as_mean(self, decay: float = 0.97) -> None:
        """Sets the weights so that the state is a slowly fading average of small inputs."""
        width, units = self.kernel.shape[0], self.units
        self.kernel.assign(np.hstack([np.zeros((width, 2 * units)), 2 * np.eye(width, units)]))
        self.recurrent_kernel.assign(np.zeros(self.recurrent_kernel.shape))
        bias = np.zeros(self.bias.shape)
        bias[0, :units] = np.log(decay / (1 - decay))
        self.bias.assign(bias)

    def compute_output_shape(self, table_shape: packed.Shape) -> packed.Shape:
        return (table_shape[0], None, self.units)


@packed.serializable
class LaneBiLSTM(keras.layers.Layer):
    """A bidirectional LSTM over each sequence.

    Returns the states, `(packs, lanes, steps, 2 * units)`, and the final *cell* states of the two directions,
    `(packs, sequences, 2 * units)`, which are zero for an empty sequence.
    """

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units = units

    def build(self, table_shape: packed.Shape) -> None:
        def open_forget_gate(shape: packed.Shape, dtype: str) -> Tensor:
            return ops.repeat(ops.convert_to_tensor([0, 1, 0, 0], dtype), self.units)

        self.directions = [
            [
                self.add_weight((table_shape[-1], 4 * self.units), "glorot_uniform", name=f"{way}_kernel"),
                self.add_weight((self.units, 4 * self.units), "orthogonal", name=f"{way}_recurrent_kernel"),
                self.add_weight((4 * self.units,), open_forget_gate, name=f"{way}_bias"),
            ]
            for way in ("forward", "backward")
        ]

    def call(self, table: Tensor, lanes: packed.Lanes, training: bool = False) -> tuple[Tensor, Tensor]:
        states, memories = zip(
            *(self._read(table, lanes, backwards, training) for backwards in (False, True)), strict=True
        )
        return ops.concatenate(states, axis=-1), ops.concatenate(memories, axis=-1)

    def _read(self, table: Tensor, lanes: packed.Lanes, backwards: bool, training: bool) -> tuple[Tensor, Tensor]:
        kernel, recurrent_kernel, bias = map(ops.convert_to_tensor, self.directions[backwards])

        def step(state: Tensor, cell: Tensor, fresh: Tensor, projected: Tensor) -> tuple[Tensor, Tensor]:
            gates = projected + ops.matmul(ops.where(fresh, 0, state), recurrent_kernel)
            write, forget, new, read = ops.split(gates, 4, axis=-1)
            cell = ops.sigmoid(forget) * ops.where(fresh, 0, cell) + ops.sigmoid(write) * ops.tanh(new)
            return ops.sigmoid(read) * ops.tanh(cell), cell

        def ordered(values: Tensor, axis: int) -> Tensor:
            return ops.flip(values, axis) if backwards else values

        lookup = packed.linear(table, kernel) + bias, ordered(lanes["items"], 2)
        zeros = _zeros(lanes, self.units, self.compute_dtype)
        states, cells = _run(step, [zeros, zeros], ordered(lanes["segments"], 2), [lookup], training)
        states = ops.transpose(_by_pack(ordered(states, 0), ops.shape(table)[0]), (0, 2, 1, 3))
        return states, _final(cells, lanes, 0, backwards)

    def compute_output_shape(self, table_shape: packed.Shape) -> tuple[packed.Shape, packed.Shape]:
        return (table_shape[0], None, None, 2 * self.units), (table_shape[0], None, 2 * self.units)
