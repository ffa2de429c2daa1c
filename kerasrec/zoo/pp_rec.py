"""PP-Rec: Qi, Wu, Wu and Huang, "PP-Rec: News Recommendation with Personalized User Interest and Time-aware News
Popularity", ACL 2021."""

from dataclasses import dataclass
from typing import Any

import keras
from keras import ops
from keras.layers import Add, Concatenate, Dense, Dropout, Multiply, Rescaling

from kerasrec import Architecture, Article, Reader, Request, option
from kerasrec.backend import Tensor
from kerasrec.layers import AdditiveAttention, DotProduct, SelfAttention
from kerasrec.layers.functions import masked_softmax, real_steps
from kerasrec.zoo.parts import EntityOptions, enlarged, reads_entities


@dataclass(frozen=True)
class Options(EntityOptions):
    batch_size: int = 128
    heads: int = option(20, "The number of attention heads.", 1)
    head_dim: int = option(20, "The width of a head.", 1)
    hidden_units: int = option(100, "The width of the recency vector, and of the popularity and gate networks.", 1)
    entity_length: int = option(5, "The most entities read from an article.", 1, 512)


@keras.saving.register_keras_serializable("kerasrec")
class CrossAttention(keras.layers.Layer):
    """Multi-head attention on `[queries, keys, values]`, which are mapped already. With no key it gives zeros."""

    def __init__(self, heads: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.heads = heads

    def call(self, inputs: list[Tensor], mask: Any = None) -> Tensor:
        size = inputs[0].shape[-1] // self.heads
        queries, keys, values = (ops.reshape(x, (-1, x.shape[1], self.heads, size)) for x in inputs)
        logits = ops.einsum("bqhd,bkhd->bhqk", queries, keys) * size**-0.5
        weights = masked_softmax(logits, real_steps(inputs[1], mask and mask[1])[:, None, None])
        return ops.reshape(ops.einsum("bhqk,bkhd->bqhd", weights, values), (-1, *inputs[0].shape[1:]))

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        return mask and mask[0]

    def compute_output_shape(self, shapes: Any) -> Any:
        return shapes[0]


def knowledge_aware(article: Article, options: Options) -> Tensor:
    """Words and entities each attend to themselves and to the other. Attention pools each, and then the two."""
    sides, units, vectors = {"word": article.text("title")}, options.attention_dim or None, []
    if reads_entities(article, options):
        sides["entity"] = article.id_list("entities", options.entity_dim, options.entity_length, options.entity_vectors)
    for side, own in sides.items():
        states = SelfAttention(options.heads, options.head_dim, name=f"{side}_heads")(own)
        for other in (x for name, x in sides.items() if name != side):
            parts = {"query": own, "key": other, "value": other}
            mapped = [Dense(states.shape[-1], use_bias=False, name=f"{side}_{p}")(x) for p, x in parts.items()]
            states = Add()([states, CrossAttention(options.heads)(mapped)])
        vectors.append(AdditiveAttention(units, name=f"{side}_attention")(Dropout(options.dropout)(states)))
    return AdditiveAttention(units, name="side_attention")(ops.stack(vectors, 1)) if vectors[1:] else vectors[0]


def interest_and_gate(reader: Reader, options: Options) -> dict[str, Tensor]:
    """The user vector, by self-attention over the history, and from it popularity's share in the reader's scores."""
    heads = SelfAttention(options.heads, -(-reader.width // options.heads), reader.width, name="history_heads")
    states = heads(enlarged(reader.history, options))
    interest = AdditiveAttention(options.attention_dim or None, name="history_attention")(states)
    return {"interest": interest, "share": _network(interest, "share", options, "sigmoid")}


def match_and_popularity(user: Any, candidates: Tensor, request: Request, options: Options) -> dict[str, Tensor]:
    """`(1 - share) · match + share · popularity`. Popularity is the click rate plus what content and age predict."""
    content = enlarged(candidates, options)
    recency = Dense(options.hidden_units, "tanh", name="recency_vector")(request.signals("age"))
    gate = _network(Concatenate()([content, recency]), "content_gate", options, "sigmoid")
    rate = Dense(1, use_bias=False, kernel_initializer="ones", name="rate_weight")(request.signals("click_rate_1h"))
    by_content = Multiply()([gate, _network(content, "content", options)])
    by_recency = Multiply()([_rest(gate), _network(recency, "recency", options)])
    match = DotProduct(name="match")([Multiply()([_rest(user["share"]), user["interest"]]), content])
    popularity = DotProduct(name="popularity")([user["share"], Add()([rate, by_content, by_recency])])
    return {"scores": match, "offset": popularity}


def _network(inputs: Tensor, name: str, options: Options, activation: str | None = None) -> Tensor:
    """Two layers that give one number. It starts at zero, or a gate at a half, so that it adds no noise."""
    hidden = Dense(options.hidden_units, "tanh", name=f"{name}_hidden")(inputs)
    return Dense(1, activation, kernel_initializer="zeros", name=f"{name}_output")(hidden)


def _rest(share: Tensor) -> Tensor:
    return Rescaling(-1.0, 1.0)(share)


pp_rec = Architecture(knowledge_aware, interest_and_gate, match_and_popularity, Options, "pp_rec")
