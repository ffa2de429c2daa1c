"""Graph convolution over a history, without an adjacency matrix."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from kerasrec.backend import Tensor
from kerasrec.layers.clusters import membership
from kerasrec.layers.functions import Shape, linear, real_steps, serializable, where_real


@serializable
class HierarchicalClusterGCN(keras.layers.Layer):
    """Repeats `H ← ReLU(D^-½ A D^-½ H W_l) + H` on a graph of clustered articles, and returns the article rows.

    The articles of a cluster form a clique. Each cluster has a proxy node that starts at zero and is linked to its
    articles, the proxies form a clique, and every node has a self-loop. All articles of a cluster have the same
    neighbours, so a round adds the same vector to each of them: the work is two rows per cluster, however long the
    history. Masked steps are no part of the graph. The output keeps the shape and the Keras mask of the articles.

    Args:
        depth: The number of rounds.
        dropout: The dropout rate on what a round adds.
        input_dim: A bound on the clusters' ids, if one is known. One below the number of steps saves work.
        use_bias: Add a bias inside each round's ReLU.

    Call arguments:
        inputs: `[articles, clusters]`, of shapes `(batch, steps, width)` and `(batch, steps)`. Steps with equal
            integers, such as category ids, form a cluster. A third input gives, at each step, what its proxy starts as.

    >>> history, categories = keras.Input((50, 16)), keras.Input((50,), dtype="int32")
    >>> HierarchicalClusterGCN(depth=2)([history, categories]).shape
    (None, 50, 16)

    Reference: Mao, Zeng and Wong, "Neural News Recommendation with Collaborative News Encoding and Structural User
    Encoding", Findings of EMNLP 2021.
    """

    def __init__(
        self, depth: int = 3, dropout: float = 0.0, input_dim: int | None = None, use_bias: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        if depth < 1:
            raise ValueError(f"`depth` must be at least 1, but is {depth}.")
        self.depth, self.input_dim, self.use_bias = depth, input_dim, use_bias
        self.dropout = keras.layers.Dropout(dropout, dtype=self.dtype_policy)

    def build(self, inputs_shape: Sequence[Shape]) -> None:
        articles, clusters = (
            inputs_shape[:2] if len(inputs_shape) > 1 and isinstance(inputs_shape[0], list | tuple) else ((), ())
        )
        if (len(articles), len(clusters)) != (3, 2):
            raise ValueError(f"Expected [(batch, steps, width), (batch, steps)], but got {inputs_shape}.")
        self.kernels = [self.add_weight((articles[-1],) * 2, name=f"kernel_{i}") for i in range(self.depth)]
        self.bias = self.add_weight((self.depth, articles[-1]), "zeros", name="bias") if self.use_bias else None

    def call(self, inputs: Sequence[Tensor], mask: Any = None, training: bool = False) -> Tensor:
        real = real_steps(inputs[0], mask)
        articles = where_real(real, inputs[0])
        inside = ops.cast(membership(inputs[1], real, self.input_dim), articles.dtype)  # (batch, clusters, steps)
        sizes = ops.sum(inside, axis=-1, keepdims=True)
        present = ops.minimum(sizes, 1)
        article_scale = ops.rsqrt(sizes + 1)  # D^-½ of a cluster's articles, and of its proxy
        proxy_scale = present * ops.rsqrt(ops.maximum(sizes + ops.sum(present, axis=1, keepdims=True), 1))
        totals = ops.matmul(inside, articles)
        added, proxies = 0, ops.matmul(inside, inputs[2]) / ops.maximum(sizes, 1) if inputs[2:] else 0
        for round_, kernel in enumerate(self.kernels, 1):
            from_articles = (totals + sizes * added) * article_scale
            if round_ == 1 and not inputs[2:]:  # the proxies are zero, so one product serves both kinds of node
                to_articles = to_proxy = linear(from_articles, kernel)
            else:
                from_proxy = proxies * proxy_scale
                to_articles = linear(from_articles + from_proxy, kernel)
                if round_ < self.depth:
                    to_proxy = linear(from_articles + ops.sum(from_proxy, axis=1, keepdims=True), kernel)
            bias = 0 if self.bias is None else self.bias[round_ - 1]
            added = added + self.dropout(ops.relu(to_articles * article_scale + bias), training=training)
            if round_ < self.depth:
                proxies = proxies + self.dropout(ops.relu(to_proxy * proxy_scale + bias), training=training)
        return articles + ops.einsum("bkt,bkd->btd", inside, added)

    def compute_mask(self, inputs: Sequence[Tensor], mask: Any = None) -> Tensor | None:
        return keras.tree.flatten(mask)[0]

    def compute_output_shape(self, inputs_shape: Sequence[Shape]) -> Shape:
        return inputs_shape[0]
