"""DKN: Wang, Zhang, Xie and Guo, "DKN: Deep Knowledge-Aware Network for News Recommendation", WWW 2018."""

from dataclasses import dataclass
from typing import Any

import keras
from keras import ops
from keras.layers import Add, Concatenate, Dense

from kerasrec import Architecture, Article, Reader, option
from kerasrec.backend import Tensor
from kerasrec.layers import MaskedConv1D
from kerasrec.layers.functions import linear, masked_softmax, real_steps
from kerasrec.layers.sequences import SequenceLayer, Sequences
from kerasrec.zoo.parts import EntityOptions, enlarged, reads_entities


@dataclass(frozen=True)
class Options(EntityOptions):
    word_dim: int = 100
    filters: int = option(100, "The number of convolution filters for each window.", 1)
    window: int = option(4, "The widest window. Each narrower one is used too.", 1)
    hidden_units: int = option(64, "The width of the attention network, and of the one that predicts a click.", 1)
    context_vectors: str | None = option(None, "A file such as context_embedding.vec, for a third channel.")


@keras.saving.register_keras_serializable("kerasrec")
class MaxOverTime(SequenceLayer):
    """The ReLU of a centred convolution's highest value among the windows that lie wholly within the sequence."""

    pools = True

    def __init__(self, window: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.window = window

    def apply(self, sequences: Sequences, *_: Tensor, training: bool) -> tuple[Tensor, None]:
        values, lengths = sequences.padded(), ops.sum(ops.cast(sequences.mask, "int32"), axis=1, keepdims=True)
        starts = ops.arange(values.shape[1], dtype="int32") - (self.window - 1) // 2
        whole = ops.logical_and(starts >= 0, starts + self.window <= lengths)
        return ops.relu(ops.max(ops.where(whole[..., None], values, 0), axis=1)), None


@keras.saving.register_keras_serializable("kerasrec")
class CandidateAttention(keras.layers.Layer):
    """For `[clicks, keys, queries]`, a user vector for each query: `Σ_t softmax_t(v·relu(key_t + query)) click_t`."""

    pointwise = True

    def build(self, shapes: Any) -> None:
        self.kernel = self.add_weight((shapes[1][-1], 1), name="kernel")

    def call(self, inputs: list[Tensor], mask: Any = None) -> Tensor:
        clicks, keys, queries = inputs
        logits = linear(ops.relu(keys[:, None] + queries[:, :, None]), self.kernel)[..., 0]
        return ops.matmul(masked_softmax(logits, real_steps(clicks, mask)[:, None]), clicks)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        return mask and mask[2]

    def compute_output_shape(self, shapes: Any) -> Any:
        return (*shapes[2][:2], shapes[0][-1])


def kcnn(article: Article, options: Options) -> Tensor:
    """A CNN over the title whose channels are each word, the entity that it names, and that entity's context."""
    channels = {"word": article.text("title")}
    if reads_entities(article, options):
        align = Dense(options.word_dim, "tanh", name="align")
        channels["entity"] = align(article.mentions("entities", options.entity_dim, options.entity_vectors))
        if file := options.context_vectors:
            channels["context"] = align(article.mentions("entities", options.entity_dim, file, "context_mentions"))
    pooled = []
    for window in range(1, options.window + 1):
        maps = [MaskedConv1D(options.filters, window, None, name=f"{c}_cnn_{window}")(x) for c, x in channels.items()]
        pooled.append(MaxOverTime(window)(Add()(maps) if len(maps) > 1 else maps[0]))
    return Concatenate()(pooled)


def click_keys(reader: Reader, options: Options) -> dict[str, Tensor]:
    """The clicks, and their half of the attention network's first layer."""
    clicks = enlarged(reader.history, options)
    return {"clicks": clicks, "keys": Dense(options.hidden_units, name="click_key")(clicks)}


def attend_and_predict(user: Any, candidates: Tensor, options: Options) -> Tensor:
    """A network weighs the clicks for each candidate, and another scores their weighted sum beside it."""
    candidates = enlarged(candidates, options)
    queries = Dense(options.hidden_units, use_bias=False, name="candidate_query")(candidates)
    users = CandidateAttention(name="attention")([user["clicks"], user["keys"], queries])
    hidden = Dense(options.hidden_units, "relu", name="predictor")(Concatenate()([users, candidates]))
    return Dense(1, use_bias=False, name="click_logit")(hidden)


dkn = Architecture(kcnn, click_keys, attend_and_predict, Options, "dkn")
