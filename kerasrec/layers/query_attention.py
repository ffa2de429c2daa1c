"""Attention pooling with a given query."""

from typing import Any

import keras

from kerasrec.backend import Tensor
from kerasrec.layers.functions import dot, linear, serializable
from kerasrec.layers.sequences import SequenceLayer, Sequences


@serializable
class QueryAttention(SequenceLayer):
    """Pools `[states, query]` into `(..., width)`: `Σ_i softmax_i((Q q + b)·(K x_i) / √units) x_i`, or zeros if empty.

    Args:
        units: The width of `Q q`. `None` has no weights, and scores a step as `q·x_i`.

    >>> QueryAttention(8)([keras.Input((30, 16)), keras.Input((4,))]).shape
    (None, 16)
    """

    pools, vectors = True, (1,)

    def __init__(self, units: int | None = 200, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if units is not None and units < 1:
            raise ValueError(f"`units` must be positive or None, but is {units}.")
        self.units = units

    def build(self, inputs_shape: Any) -> None:
        states, query = self.shapes(inputs_shape)
        self.kernels = query_weights(self, query[-1], self.units, states[-1]) if self.units else []

    def apply(self, sequences: Sequences, *query: Tensor, training: bool) -> tuple[Tensor, Tensor]:
        key = as_key(query[0], *self.kernels) if self.units else query[0]
        weights = sequences.softmax(dot(sequences.values, sequences.spread(key)))
        return sequences.sum(weights), weights


def query_weights(layer: keras.Layer, query: Any, units: int, width: Any, prefix: str = "") -> list[keras.Variable]:
    """Adds `Q`, `b` and `K` to a layer."""
    return [
        layer.add_weight((query, units), name=f"{prefix}query_kernel"),
        layer.add_weight((units,), "zeros", name=f"{prefix}bias"),
        layer.add_weight((units, width), name=f"{prefix}key_kernel"),
    ]


def as_key(query: Tensor, query_kernel: Tensor, bias: Tensor, key_kernel: Tensor) -> Tensor:
    """`Kᵀ(Q q + b) / √units`, whose dot product with a state is its logit: one product per query, not per state."""
    return linear((linear(query, query_kernel) + bias) * bias.shape[0] ** -0.5, key_kernel)
