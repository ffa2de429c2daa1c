"""Fastformer: Wu et al., "Fastformer: Additive Attention Can Be All You Need", 2021."""

from dataclasses import dataclass
from typing import Any

import keras
from keras import ops
from keras.layers import Dropout

import kerasrec
from kerasrec import Architecture, Article, Reader, option
from kerasrec.backend import Tensor
from kerasrec.layers import AdditiveAttention, SequenceLayer, Sequences
from kerasrec.zoo.parts import enlarged


@dataclass(frozen=True)
class Options(kerasrec.Options):
    heads: int = option(16, "The number of attention heads.", 1)
    head_dim: int = option(16, "The width of a head.", 1)


@keras.saving.register_keras_serializable("kerasrec")
class FastAttention(SequenceLayer):
    """Self-attention in linear time, from `(..., steps, any)` to `(..., steps, width)`. The values are the queries.

    With `q_i = Q x_i`, each head pools a global query `q = Σ softmax_i(w_q·q_i / √d) q_i`, and in the same way a global
    key `k` from `p_i = q * K x_i`. The output is `R (k * q_i) + q_i`.
    """

    def __init__(self, heads: int, width: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.heads, self.width, self.head_dim = heads, width, -(-width // heads)

    def build(self, inputs_shape: Any) -> None:
        shape = (self.shapes(inputs_shape)[0][-1], self.width)
        self.query_kernel = self.add_weight(shape, name="query_kernel")
        self.key_kernel = self.add_weight(shape, name="key_kernel")
        self.query_scorer = self.add_weight((self.width, self.heads), name="query_scorer")
        self.key_scorer = self.add_weight((self.width, self.heads), name="key_scorer")
        self.output_kernel = self.add_weight((self.width, self.width), name="output_kernel")

    def apply(self, sequences: Sequences, *_: Tensor, training: bool) -> tuple[Sequences, Tensor]:
        owns = ops.one_hot(ops.arange(self.width) // self.head_dim, self.heads, axis=0, dtype=self.compute_dtype)

        def times(vectors: Sequences, kernel: Tensor) -> Tensor:
            return vectors.map(lambda x: ops.matmul(x, kernel)).values

        def pooled(vectors: Tensor, scorer: Tensor) -> tuple[Tensor, Tensor]:
            weights = sequences.softmax(times(sequences.like(vectors), scorer) * self.head_dim**-0.5)  # one per head
            weighted = sequences.like(vectors * times(sequences.like(weights), owns))
            return sequences.spread(weighted.sum(ops.ones_like(weights[..., 0]))), weights

        queries, keys = times(sequences, self.query_kernel), times(sequences, self.key_kernel)
        global_query, weights = pooled(queries, self.query_scorer)
        global_key = pooled(global_query * keys, self.key_scorer)[0]
        return sequences.like(times(sequences.like(global_key * queries), self.output_kernel) + queries), weights

    def output_width(self, width: Any) -> int:
        return self.width

    def attention_shape(self, shape: Any) -> Any:
        return (*shape[:-1], self.heads)


def title_fastformer(article: Article, options: Options) -> Tensor:
    """A Fastformer layer over the title's words, then attention pooling."""
    layer = FastAttention(options.heads, options.heads * options.head_dim, name="title_fastformer")
    states = Dropout(options.dropout)(layer(article.text("title")))
    return AdditiveAttention(options.attention_dim or None, name="title_attention")(states)


def history_fastformer(reader: Reader, options: Options) -> Tensor:
    """The same over the history."""
    states = FastAttention(options.heads, reader.width, name="history_fastformer")(enlarged(reader.history, options))
    return AdditiveAttention(options.attention_dim or None, name="history_attention")(states)


fastformer = Architecture(title_fastformer, history_fastformer, options=Options, name="fastformer")
