"""Graph convolution over a history, without an adjacency matrix."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from kerasrec.backend import Tensor
from kerasrec.layers import packed


@packed.serializable
class HierarchicalClusterGCN(keras.layers.Layer):
    """Repeats `H ← ReLU(D^-½ A D^-½ H W_l) + H` on a graph of clustered articles, and returns the article rows.

    The articles of a cluster form a clique. Each cluster has a proxy node that starts at zero and is linked to its
    articles, the proxies form a clique, and every node has a self-loop. All articles of a cluster have the same
    neighbours, so a round adds the same vector to each of them: the work is two rows per cluster, however long the
    history. Masked steps are no part of the graph. The output keeps the shape and the Keras mask of the articles.

    Args:
        depth: The number of rounds.
        dropout: The dropout rate on what a round adds.

    Call arguments:
        inputs: `[articles, clusters]`, of shapes `(batch, steps, width)` and `(batch, steps)`. Steps with equal
            integers, such as category ids, form a cluster.
        mask: `(batch, steps)`, true at real steps. A Keras mask on the articles is used by default.
        owners: For packs, `(packs, clusters)`: the history that each cluster belongs to. The inputs are then in lanes,
            with clusters numbered within a pack and -1 for padding.

    Example:

    >>> history, categories = keras.Input((50, 16)), keras.Input((50,), dtype="int32")
    >>> HierarchicalClusterGCN(depth=2)([history, categories]).shape
    (None, 50, 16)

    Reference: Mao, Zeng and Wong, "Neural News Recommendation with Collaborative News Encoding and Structural User
    Encoding", Findings of EMNLP 2021.
    """

    def __init__(self, depth: int = 3, dropout: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if depth < 1:
            raise ValueError(f"`depth` must be at least 1, but is {depth}.")
        self.depth = depth
        self.dropout = keras.layers.Dropout(dropout, dtype=self.dtype_policy)

    def build(self, inputs_shape: Sequence[packed.Shape]) -> None:
        articles, clusters = inputs_shape if len(inputs_shape) == 2 else ((), ())
        if len(articles) not in (3, 4) or len(clusters) != len(articles) - 1:
            raise ValueError(f"Expected [(batch, steps, width), (batch, steps)], but got {inputs_shape}.")
        shape = (articles[-1], articles[-1])
        self.kernels = [self.add_weight(shape, "glorot_uniform", name=f"kernel_{i}") for i in range(self.depth)]

    def call(
        self,
        inputs: Sequence[Tensor],
        mask: Tensor | None = None,
        owners: Tensor | None = None,
        training: bool = False,
    ) -> Tensor:
        articles, clusters = inputs
        if owners is not None:
            return self._convolve(articles, clusters, owners, training)
        articles, segments = packed.one_lane(articles, packed.first_mask(mask))
        # A cluster takes the number of its first real step.
        alike = ops.logical_and(ops.equal(clusters[:, :, None], clusters[:, None, :]), segments >= 0)
        numbers = ops.where(segments >= 0, ops.argmax(ops.cast(alike, "int32"), axis=-1)[:, None], -1)
        return self._convolve(articles, numbers, ops.zeros_like(segments[:, 0]), training)[:, 0]

    def _convolve(self, articles: Tensor, clusters: Tensor, owners: Tensor, training: bool) -> Tensor:
        count = ops.shape(owners)[1]
        sizes = packed.segment_sum(ops.ones_like(articles[..., :1]), clusters, count)
        owners = ops.where(sizes[..., 0] > 0, owners, -1)

        def over_history(values: Tensor) -> Tensor:
            return packed.gather(packed.segment_sum(values, owners, count), owners)

        article_scale = ops.rsqrt(sizes + 1)  # D^-½ of a cluster's articles, and of its proxy
        proxy_scale = ops.rsqrt(ops.maximum(sizes + over_history(ops.ones_like(sizes)), 1))
        totals = packed.segment_sum(articles, clusters, count)
        added = proxies = ops.zeros_like(totals)
        for round_, kernel in enumerate(self.kernels, 1):
            from_articles, from_proxy = (totals + sizes * added) * article_scale, proxies * proxy_scale
            added = added + self._update((from_articles + from_proxy) * article_scale, kernel, training)
            if round_ < self.depth:
                message = (from_articles + over_history(from_proxy)) * proxy_scale
                proxies = proxies + self._update(message, kernel, training)
        return articles + packed.gather(added, clusters)

    def _update(self, message: Tensor, kernel: Tensor, training: bool) -> Tensor:
        return self.dropout(ops.relu(packed.linear(message, kernel)), training=training)

    def start_as_mean(self) -> None:
        """Sets the weights so that the articles pass almost unchanged."""
        for kernel in self.kernels:
            kernel.assign(kernel * 0.01)

    def compute_mask(self, inputs: Sequence[Tensor], mask: Tensor | None = None) -> Tensor | None:
        return packed.first_mask(mask)

    def compute_output_shape(self, inputs_shape: Sequence[packed.Shape]) -> packed.Shape:
        return inputs_shape[0]

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "depth": self.depth, "dropout": self.dropout.rate}
