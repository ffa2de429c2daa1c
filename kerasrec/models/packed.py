"""Sequences of different lengths, end to end in lanes, with each distinct word or article stored once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from keras import ops

from kerasrec import backend
from kerasrec.backend import Tensor
from kerasrec.layers.functions import IMPOSSIBLE, matrix, scale, where_real
from kerasrec.layers.sequences import Sequences, Step, in_order, shifted, swapped


@dataclass(eq=False)
class Layout:
    segments: Tensor
    """`(lanes, steps)`: the sequence at each place, or -1."""
    spans: Tensor
    """`(sequences, 2)`: each one's first place, counted across the lanes, and its length."""
    length: int
    """The steps of the padded form."""

    @cached_property
    def mask(self) -> Tensor:
        return ops.arange(self.length, dtype="int32") < self.spans[:, 1:]

    @cached_property
    def places(self) -> Tensor:
        return ops.where(self.mask, self.spans[:, :1] + ops.arange(self.length, dtype="int32"), 0)


class Packed(Sequences):
    """`Sequences` whose values are `(lanes, steps, width)`.

    Args:
        table: A row for each distinct item, or for each place if `items` is `None`.
        items: `(lanes, steps)`: the row at each place.
        fill: What the padded form holds at masked steps, if not zeros.
    """

    def __init__(self, layout: Layout, table: Tensor, items: Tensor | None = None, fill: Tensor | None = None) -> None:
        self.layout, self.table, self.items, self.fill = layout, table, items, fill
        self.mask, self._segments, self._count = layout.mask, layout.segments, ops.shape(layout.spans)[0]

    @cached_property
    def values(self) -> Tensor:
        if self.items is not None:
            return backend.take(self.table, self.items)
        return ops.reshape(self.table, (*ops.shape(self._segments), self.table.shape[-1]))

    def with_table(self, table: Tensor, fill: Tensor | None = None) -> Self:
        return type(self)(self.layout, table, self.items, fill)

    def like(self, values: Tensor) -> Self:
        return type(self)(self.layout, matrix(values))

    def map(self, function: Callable[[Tensor], Tensor]) -> Self:
        return self.with_table(function(self.table))

    def shifted(self, by: int, linear: Callable[[Tensor], Tensor]) -> Tensor:
        inside = ops.equal(shifted(self._segments, by, -1), self._segments)
        if self.items is None:
            return linear(where_real(inside, shifted(self.values, by, 0)))
        table = ops.pad(self.table, ((1, 0), (0, 0)))  # a row of zeros for what lies past a sequence's ends
        return backend.take(linear(table), ops.where(inside, shifted(self.items, by, 0) + 1, 0))

    def spread(self, vectors: Tensor) -> Tensor:
        return backend.take(vectors, ops.maximum(self._segments, 0))

    def together(self) -> Tensor:
        return ops.equal(self._segments[:, :, None], self._segments[:, None])

    def softmax(self, logits: Tensor) -> Tensor:
        exact = ops.cast(logits, "float32")
        peaks = ops.maximum(self._reduce(ops.segment_max, ops.stop_gradient(exact)), IMPOSSIBLE)
        weights = ops.exp(where_real(self._segments >= 0, exact - self.spread(peaks), IMPOSSIBLE))
        totals = ops.maximum(self._reduce(backend.segment_sum, weights), 0.5)  # below 1 only for an empty sequence
        return ops.cast(weights / self.spread(totals), logits.dtype)

    def sum(self, weights: Tensor) -> Tensor:
        return ops.cast(
            self._reduce(backend.segment_sum, ops.cast(scale(self.values, weights), "float32")), weights.dtype
        )

    def scan(
        self, step: Step, units: int, initial: Sequence[Tensor | None], backwards: bool, training: bool
    ) -> tuple[Tensor, list[Tensor]]:
        lanes, steps = ops.shape(self._segments)
        segments = self._segments
        fresh = ops.not_equal(segments, shifted(segments, 1 if backwards else -1, -1))
        items = (
            ops.reshape(ops.arange(lanes * steps, dtype="int32"), (lanes, steps)) if self.items is None else self.items
        )
        lookups = [(self.table, items), *((x, ops.maximum(segments, 0)) for x in initial if x is not None)]
        tables, indices = zip(*((table, in_order(swapped(index), backwards)) for table, index in lookups), strict=True)

        def rows(chosen: Sequence[Tensor]) -> list[Tensor]:
            return [backend.take(table, index) for table, index in zip(tables, chosen, strict=True)]

        def restarting(*arguments: Tensor) -> tuple[Tensor, ...]:
            states, (restart, *found) = arguments[: len(initial)], arguments[len(initial) :]
            value, *given = found if training else rows(found)
            starts = [0 if start is None else given.pop(0) for start in initial]
            return step(value, *(ops.where(restart[:, None], *pair) for pair in zip(starts, states, strict=True)))

        # Looking rows up step by step keeps them in the cache, but its gradient would fill a whole table at every step.
        inputs = [in_order(swapped(fresh), backwards), *(rows(indices) if training else indices)]
        series = backend.scan(restarting, [ops.zeros((lanes, units), self.table.dtype)] * len(initial), inputs)
        first, length = self.layout.spans[:, 0], self.layout.spans[:, 1]
        last = steps - 1 - first % steps if backwards else first % steps + ops.maximum(length - 1, 0)
        finals = [
            where_real(length > 0, backend.take(matrix(states), last * lanes + first // steps), 0 if x is None else x)
            for states, x in zip(series, initial, strict=True)
        ]
        return swapped(in_order(series[0], backwards)), finals

    def from_padded(self, padded: Tensor) -> Self:
        """The same sequences with the values of a padded tensor."""
        places = ops.reshape(ops.arange(ops.size(self._segments), dtype="int32"), ops.shape(self._segments))
        steps = ops.where(self._segments >= 0, places - self.spread(self.layout.spans[:, 0]), 0)
        return self.like(backend.take(matrix(padded), ops.maximum(self._segments, 0) * self.layout.length + steps))

    def rows(self) -> Tensor:
        """`(sequences, length)`: the row of `table` at each step of the padded form."""
        places = self.layout.places
        return places if self.items is None else backend.take(ops.reshape(self.items, (-1,)), places)

    def padded(self) -> Tensor:
        return where_real(self.mask, backend.take(self.table, self.rows()), 0 if self.fill is None else self.fill)

    def _reduce(self, reducer: Callable[..., Tensor], values: Tensor) -> Tensor:
        segments = ops.reshape(self._segments + 1, (-1,))  # padding falls into a slot of its own
        return reducer(ops.reshape(values, (-1, *values.shape[2:])), segments, self._count + 1)[1:]
