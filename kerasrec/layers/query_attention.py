"""CNE-SUE's `Attend(q, x) = Σ_i softmax_i((Q q + b)·(K x_i) / √a) x_i`, over words and over clusters."""

from typing import Any

import keras
import numpy as np
from keras import ops

from kerasrec.backend import Tensor
from kerasrec.layers import packed


@packed.serializable
class Probe(keras.layers.Layer):
    """`Kᵀ(Q q + b) / √a`: the vector whose dot product with `x_i` is its attention logit.

    Moving `K` to the query's side costs one product per query in place of one per state.
    """

    def __init__(self, units: int, width: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units, self.width = units, width

    def build(self, queries_shape: packed.Shape) -> None:
        self.query_kernel = self.add_weight((queries_shape[-1], self.units), "glorot_uniform", name="query_kernel")
        self.bias = self.add_weight((self.units,), "zeros", name="bias")
        self.key_kernel = self.add_weight((self.units, self.width), "glorot_uniform", name="key_kernel")

    def call(self, queries: Tensor) -> Tensor:
        projected = packed.linear(queries, self.query_kernel) + self.bias
        return packed.linear(projected * self.units**-0.5, self.key_kernel)

    def start_as_mean(self, sharpness: float = 3.0) -> None:
        """Sets the weights so that states like the query count somewhat more than the others."""
        gain = (sharpness * self.units**0.5) ** 0.5
        for kernel in self.query_kernel, self.key_kernel:
            kernel.assign(gain * np.eye(*kernel.shape))

    def compute_output_shape(self, queries_shape: packed.Shape) -> packed.Shape:
        return (*queries_shape[:-1], self.width)


@packed.serializable
class ProbeAttention(keras.layers.Layer):
    """Pools each sequence in the lanes by its own `Probe`: `(packs, sequences, width)`."""

    def call(self, states: Tensor, probes: Tensor, lanes: packed.Lanes) -> Tensor:
        logits = packed.dot(states, packed.gather(probes, lanes["segments"]))
        return packed.softmax_pool(states, logits, lanes["segments"], packed.sequence_count(lanes))

    def compute_output_shape(self, states_shape: packed.Shape, probes_shape: packed.Shape) -> packed.Shape:
        return probes_shape


@packed.serializable
class ClusterAttention(keras.layers.Layer):
    """A user vector per candidate, `(packs, rows, slots, width)`: attention within each cluster, then across them.

    Between the two, a cluster's vector `r` becomes `ReLU(W r + b) + r`. `W` is applied to the history before it is
    mixed, once for all candidates, and `r` itself is never formed.

    Call arguments:
        history: `(packs, lanes, steps, width)`.
        within, across: Each article's two `Probe`s, `(packs, articles, width)`.
        lanes: The layout of `history`.
        clusters: `places`, the cluster at each place of the lanes, and `members`, `(packs, histories, most)`, the
            clusters of each history.
        lists: `candidates`, `(packs, rows, slots)`, and each row's history, `readers`.
    """

    def __init__(self, dropout: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.dropout = keras.layers.Dropout(dropout, noise_shape=(None, None, 1, None, None), dtype=self.dtype_policy)

    def build(self, history_shape: packed.Shape) -> None:
        self.kernel = self.add_weight((history_shape[-1], history_shape[-1]), "glorot_uniform", name="kernel")
        self.bias = self.add_weight((history_shape[-1],), "zeros", name="bias")

    def call(
        self,
        history: Tensor,
        within: Tensor,
        across: Tensor,
        lanes: packed.Lanes,
        clusters: dict[str, Tensor],
        lists: dict[str, Tensor],
        training: bool = False,
    ) -> Tensor:
        # Axes: p packs, r rows, s slots, m clusters, t steps, d width.
        places = packed.padded_places(packed.gather(lanes["spans"], lists["readers"]), ops.shape(history)[2])
        cluster = ops.where(places >= 0, packed.gather(packed.flatten(clusters["places"]), places), -2)
        members = packed.gather(clusters["members"], lists["readers"])
        inside = ops.equal(members[..., None], cluster[:, :, None])  # prmt
        history = packed.flatten(history)
        rows, mapped = (packed.gather(x, places) for x in (history, packed.linear(history, self.kernel) + self.bias))
        within, across = (packed.gather(probes, lists["candidates"]) for probes in (within, across))

        logits = ops.einsum("prsd,prtd->prst", within, rows)
        inner = packed.masked_softmax(logits[:, :, :, None], inside[:, :, None])  # prsmt
        lifted = self.dropout(ops.relu(ops.einsum("prsmt,prtd->prsmd", inner, mapped)), training=training)
        logits = ops.einsum("prsmd,prsd->prsm", lifted, across)
        logits += ops.einsum("prsmt,prst->prsm", inner, ops.einsum("prsd,prtd->prst", across, rows))
        outer = packed.masked_softmax(logits, members[:, :, None] >= 0)
        overall = ops.einsum("prsm,prsmt->prst", outer, inner)
        return ops.einsum("prsm,prsmd->prsd", outer, lifted) + ops.einsum("prst,prtd->prsd", overall, rows)

    def start_as_mean(self) -> None:
        """Sets the weights so that a cluster's vector passes almost unchanged."""
        self.kernel.assign(self.kernel * 0.01)

    def compute_output_shape(self, history_shape: packed.Shape) -> packed.Shape:
        return (history_shape[0], None, None, history_shape[-1])
