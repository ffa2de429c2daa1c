"""A candidate's attention within the clusters of a history, and then across them."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from kerasrec.backend import Tensor
from kerasrec.layers.clusters import membership
from kerasrec.layers.functions import Shape, masked_softmax, matrix, real_steps, serializable
from kerasrec.layers.query_attention import as_key, query_weights


@serializable
class ClusterAttention(keras.layers.Layer):
    """A user vector per candidate: `r_k = Attend(c, cluster k)`, `r̃_k = ReLU(W r_k + b) + r_k`, and `Attend(c, r̃)`.

    `Attend` is `QueryAttention`. `W r_k + b` is a mix of `W h_i + b`, which therefore comes as an input, to be computed
    once for all candidates.

    Args:
        units: The width of attention.
        dropout: The dropout rate on `ReLU(W r_k + b)`.
        input_dim: A bound on the clusters' ids, if one is known. One below the number of steps saves work.

    Call arguments:
        inputs: `[history, mapped, clusters, candidates]`: `h` and `W h + b` as `(batch, steps, width)`, integers of
            shape `(batch, steps)`, and `(batch, candidates, width)`.
        return_attention_scores: Also give each candidate's weight on each step, `(batch, candidates, steps)`.

    >>> history, categories, candidates = keras.Input((50, 16)), keras.Input((50,), dtype="int32"), keras.Input((5, 16))
    >>> ClusterAttention(8)([history, keras.layers.Dense(16)(history), categories, candidates]).shape
    (None, 5, 16)
    """

    def __init__(self, units: int = 200, dropout: float = 0.0, input_dim: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units, self.input_dim = units, input_dim
        self.dropout = keras.layers.Dropout(dropout, noise_shape=(None, 1, None, None), dtype=self.dtype_policy)

    def build(self, inputs_shape: Sequence[Shape]) -> None:
        if [len(shape) for shape in inputs_shape] != [3, 3, 2, 3]:
            raise ValueError(f"Expected [history, mapped, clusters, candidates], but got {inputs_shape}.")
        sizes = inputs_shape[3][-1], self.units, inputs_shape[0][-1]
        self.within, self.across = (query_weights(self, *sizes, f"{name}_") for name in ("within", "across"))

    def call(
        self, inputs: Sequence[Tensor], mask: Any = None, training: bool = False, return_attention_scores: bool = False
    ) -> Any:
        # Axes: b batch, c candidates, k clusters, t steps, d width.
        history, mapped, clusters, candidates = inputs
        inside = membership(clusters, real_steps(history, mask), self.input_dim)  # bkt
        within, across = as_key(candidates, *self.within), as_key(candidates, *self.across)
        inner = masked_softmax(ops.einsum("bcd,btd->bct", within, history)[:, :, None], inside[:, None])  # bckt
        lifted = self.dropout(ops.relu(ops.einsum("bckt,btd->bckd", inner, mapped)), training=training)
        by_candidate = ops.reshape(lifted, (-1, *ops.shape(lifted)[2:]))  # XLA is faster over three axes than four
        logits = ops.reshape(ops.sum(by_candidate * matrix(across)[:, None], axis=-1), ops.shape(lifted)[:3])
        logits += ops.einsum("bckt,bct->bck", inner, ops.einsum("bcd,btd->bct", across, history))
        outer = masked_softmax(logits, ops.any(inside, axis=-1)[:, None])
        weights = ops.einsum("bck,bckt->bct", outer, inner)
        user = ops.sum(ops.reshape(outer, (-1, ops.shape(outer)[2], 1)) * by_candidate, axis=1)
        user = ops.reshape(user, ops.shape(across)) + ops.einsum("bct,btd->bcd", weights, history)
        return (user, weights) if return_attention_scores else user

    def compute_mask(self, inputs: Any, mask: Any = None) -> None:
        return None

    def compute_output_spec(self, inputs: Any, *_: Any, return_attention_scores: bool = False, **__: Any) -> Any:
        (_, steps, width), lists = inputs[0].shape, inputs[3].shape[:2]
        user, weights = (keras.KerasTensor((*lists, last), self.compute_dtype) for last in (width, steps))
        return (user, weights) if return_attention_scores else user
