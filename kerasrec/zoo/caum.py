"""CAUM: Qi, Wu, Wu and Huang, "News Recommendation with Candidate-aware User Modeling", SIGIR 2022."""

from dataclasses import dataclass
from typing import Any

import keras
from keras import ops
from keras.layers import Add, Dense, Dropout

from kerasrec import Architecture, Article, Reader, option
from kerasrec.backend import Tensor
from kerasrec.layers import AdditiveAttention, MaskedConv1D, SelfAttention
from kerasrec.layers.functions import dot, linear, masked_softmax, real_steps
from kerasrec.zoo.nrms import title_self_attention
from kerasrec.zoo.parts import EntityOptions, enlarged, reads_entities


@dataclass(frozen=True)
class Options(EntityOptions):
    batch_size: int = 128
    category_dim: int = 100
    heads: int = option(20, "The number of attention heads.", 1)
    head_dim: int = option(20, "The width of a head.", 1)
    filters: int = option(400, "The number of convolution filters.", 1)
    window: int = option(3, "The convolution's window.", 1)
    hidden_units: int = option(128, "The width of the network that weighs the clicks for a candidate.", 1)
    entity_length: int = option(5, "The most entities read from an article.", 1, 512)


@keras.saving.register_keras_serializable("kerasrec")
class CandidateAwareMatching(keras.layers.Layer):
    """Candi-SelfAtt, then Candi-Att, then the dot product. Takes the clicks' queries, keys, values and local context,
    and the candidates' queries, share of the local context, and vectors."""

    pointwise = True

    def __init__(self, heads: int, units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.heads, self.units = heads, units

    def build(self, shapes: Any) -> None:
        width, units = shapes[-1][-1], self.units
        self.merge = self.add_weight((shapes[2][-1], width), name="merge_kernel")
        sizes = {"click": (width, units), "candidate": (width, units), "second": (units, units), "last": (units, 1)}
        self.kernels = [self.add_weight(shape, name=f"{name}_kernel") for name, shape in sizes.items()]
        self.biases = [self.add_weight((units,), "zeros", name=f"{name}_bias") for name in ("first", "second")]

    def call(self, inputs: list[Tensor], mask: Any = None) -> Tensor:
        queries, keys, values, local, asked, shift, candidates = inputs
        real, (click, candidate, second, last) = real_steps(keys, mask), self.kernels
        distant = ops.cast(self._self_attention(queries, keys, values, asked, real), local.dtype)
        # A click's vector is local + shift + distant @ merge. It is only read by linear maps, so it is never formed.
        hidden = linear(distant, ops.matmul(self.merge, click)) + linear(local, click)[:, None]
        hidden += (linear(shift, click) + linear(candidates, candidate) + self.biases[0])[:, :, None]
        hidden = ops.tanh(linear(ops.tanh(hidden), second) + self.biases[1])
        weights = masked_softmax(linear(hidden, last)[..., 0], real[:, None])
        matches = ops.einsum("bctd,bcd->bct", distant, linear(candidates, ops.transpose(self.merge)))
        matches += ops.einsum("btd,bcd->bct", local, candidates) + dot(shift, candidates)[..., None]
        return dot(weights, matches)

    def _self_attention(self, queries: Tensor, keys: Tensor, values: Tensor, asked: Tensor, real: Tensor) -> Tensor:
        """`Σ_j softmax_j((q_i + q_c)·k_j) v_j`, as the product of a softmax for the click and one for the candidate."""
        width, size = keys.shape[-1], keys.shape[-1] // self.heads
        queries, keys, values, asked = (
            ops.transpose(ops.reshape(ops.cast(x, "float32"), (*ops.shape(x)[:2], self.heads, size)), (0, 2, 1, 3))
            for x in (queries, keys, values, asked)
        )
        own, given = (
            masked_softmax(ops.einsum("bhid,bhjd->bhij", x * size**-0.5, keys), real[:, None, None])
            for x in (queries, asked)
        )
        given = ops.transpose(given, (0, 1, 3, 2)) + 1e-15  # so that two sharp softmaxes always overlap
        sums = ops.einsum("bhij,bhjcd->bhicd", own, given[..., None] * values[:, :, :, None])
        mixed = sums * (1 / ops.maximum(ops.matmul(own, given), 1e-16))[..., None]
        return ops.reshape(ops.transpose(mixed, (0, 3, 2, 1, 4)), (*ops.shape(asked)[::2], keys.shape[2], width))

    def compute_mask(self, inputs: Any, mask: Any = None) -> None:
        return None

    def compute_output_shape(self, shapes: Any) -> Any:
        return shapes[-1][:2]


def title_entities_topic(article: Article, options: Options) -> Tensor:
    """The sum of the title's vector, the entities' and the category's."""
    title = title_self_attention(article, options)  # type: ignore[arg-type]
    views = [title, Dense(title.shape[-1], name="topic")(Dropout(options.dropout)(article.category("category")))]
    if reads_entities(article, options):
        entities = article.id_list("entities", options.entity_dim, options.entity_length, options.entity_vectors)
        states = Dropout(options.dropout)(SelfAttention(options.heads, options.head_dim, name="entity_heads")(entities))
        views.append(AdditiveAttention(options.attention_dim or None, name="entity_attention")(states))
    return Add()(views)


def click_contexts(reader: Reader, options: Options) -> dict[str, Tensor]:
    """The parts of Candi-SelfAtt and Candi-CNN that need no candidate."""
    clicks, width = enlarged(reader.history, options), options.heads * options.head_dim
    user = {name: Dense(width, use_bias=False, name=name)(clicks) for name in ("queries", "keys", "values")}
    local = MaskedConv1D(options.filters, options.window, None, name="history_cnn")(clicks)
    return user | {"local": Dense(reader.width, name="local_merge")(local)}


def candidate_aware(user: Any, candidates: Tensor, options: Options) -> Tensor:
    """Each candidate's dot product with a user vector of its own."""
    candidates = enlarged(candidates, options)
    asked = Dense(options.heads * options.head_dim, use_bias=False, name="candidate_query")(candidates)
    shift = Dense(candidates.shape[-1], use_bias=False, kernel_initializer="zeros", name="candidate_cnn")(candidates)
    matching = CandidateAwareMatching(options.heads, options.hidden_units, name="matching")
    return matching([user["queries"], user["keys"], user["values"], user["local"], asked, shift, candidates])


caum = Architecture(title_entities_topic, click_contexts, candidate_aware, Options, "caum")
