"""TANR: Wu et al., "Neural News Recommendation with Topic-Aware News Representation", ACL 2019."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import keras
from keras import ops
from keras.layers import Dropout

import kerasrec
from kerasrec import Architecture, Article, option
from kerasrec.backend import Tensor
from kerasrec.layers import AdditiveAttention, MaskedConv1D
from kerasrec.zoo.naml import history_attention


@dataclass(frozen=True)
class Options(kerasrec.Options):
    filters: int = option(400, "The number of convolution filters.", 1)
    window: int = option(3, "The convolution's window.", 1)
    topic_weight: float = option(0.2, "The weight of the loss for predicting an article's category from its title.", 0)


@keras.saving.register_keras_serializable("kerasrec")
class TopicLoss(keras.layers.Layer):
    """For `[vectors, topics]`, `-weight * log softmax(W r + b)[topic]` of each row.

    Of the `input_dim` ids, 0 is an unknown topic: it is no class, and has no loss. `W` has a row for each id, so that
    `kerasrec.grow` can add topics.
    """

    def __init__(self, input_dim: int, weight: float, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.input_dim, self.weight = input_dim, weight

    def build(self, inputs_shape: Any) -> None:
        self.embeddings = self.add_weight((self.input_dim, inputs_shape[0][-1]), name="embeddings")
        self.bias = self.add_weight((self.input_dim,), "zeros", name="bias")

    def call(self, inputs: Sequence[Tensor]) -> Tensor:
        vectors, topics = inputs
        classes = ops.arange(self.input_dim, dtype="int32")
        logits = ops.where(classes > 0, ops.matmul(vectors, ops.transpose(self.embeddings)) + self.bias, -1e9)
        own = ops.sum(ops.where(ops.equal(classes, topics[:, None]), logits, 0), axis=-1)
        return self.weight * ops.where(topics > 0, ops.logsumexp(logits, axis=-1) - own, 0)

    def compute_output_shape(self, inputs_shape: Any) -> Any:
        return inputs_shape[1]


def topic_aware(article: Article, options: Options) -> dict[str, Tensor]:
    """A CNN with attention over the title. The category is no input to the vector, but what it learns to predict."""
    states = MaskedConv1D(options.filters, options.window, name="title_cnn")(article.text("title"))
    vector = AdditiveAttention(options.attention_dim or None, name="title_attention")(Dropout(options.dropout)(states))
    if not options.topic_weight:
        return {"vector": vector}
    topics, count = article.ids("category")
    return {"vector": vector, "loss": TopicLoss(count, options.topic_weight, name="topic_loss")([vector, topics])}


tanr = Architecture(topic_aware, history_attention, options=Options, name="tanr")
