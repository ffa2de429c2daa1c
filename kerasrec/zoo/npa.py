"""NPA: Wu et al., "NPA: Neural News Recommendation with Personalized Attention", KDD 2019."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import keras
from keras import ops
from keras.layers import Dense, Dropout

import kerasrec
from kerasrec import Architecture, Article, KerasrecError, Reader, option
from kerasrec.backend import Tensor
from kerasrec.layers import DotProduct, MaskedConv1D, MaskedUserEmbedding, QueryAttention


@dataclass(frozen=True)
class Options(kerasrec.Options):
    title_length: int = 30
    batch_size: int = 100
    filters: int = option(400, "The number of convolution filters.", 1)
    window: int = option(3, "The convolution's window.", 1)
    user_dim: int = option(50, "The width of a reader's vector.", 1)
    query_dim: int = option(200, "The width of a reader's preference for words, and of that for articles.", 1)


@keras.saving.register_keras_serializable("kerasrec")
class WordAttention(keras.layers.Layer):
    """Pools `(batch, articles, words, width)` states with one `(batch, width)` query: `Σ_i softmax_i(q·c_i) c_i`.

    The states are zero under their mask, as a stage is given them. An article with no word is masked.
    """

    pointwise = True

    def call(self, inputs: Sequence[Tensor], mask: Any = None) -> Tensor:
        states, query = inputs
        logits = ops.cast(ops.einsum("bawd,bd->baw", states, query), "float32")
        weights = ops.cast(ops.softmax(ops.where(mask[0], logits, -1e9)), self.compute_dtype)
        return ops.einsum("baw,bawd->bad", weights, states)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Tensor:
        return ops.any(mask[0], axis=-1)

    def compute_output_shape(self, inputs_shape: Any) -> Any:
        return (*inputs_shape[0][:2], inputs_shape[0][-1])


def word_states(article: Article, options: Options) -> Tensor:
    """A CNN over the title. Its states stay unpooled, since each reader pools them differently."""
    states = MaskedConv1D(options.filters, options.window, name="title_cnn")(article.text("title"))
    return Dropout(options.dropout)(states)


def personalised(reader: Reader, options: Options) -> dict[str, Tensor]:
    """The reader's id gives two queries: one over the words of each clicked title, and one over those titles."""
    if not isinstance(reader.history, dict):
        raise KerasrecError("NPA attends to a title's words, and a backbone or this news encoder gives only a vector.")
    states, (users, rows) = reader.history["states"], reader.users()
    vector = MaskedUserEmbedding(rows, options.user_dim, mask_rate=0, name="user_vectors")(users)

    def query(level: str) -> Tensor:
        start = keras.initializers.Constant(0.1)  # readers' vectors start at zero, where a ReLU has no gradient
        preference = Dense(options.query_dim, "relu", bias_initializer=start, name=f"{level}_preference")(vector)
        return Dense(states.shape[-1], "tanh", name=f"{level}_query")(preference)

    word_query = query("word")
    clicked = WordAttention(name="word_attention")([states, word_query])
    interests = QueryAttention(None, name="history_attention")([clicked, query("article")])
    return {"interests": interests, "word_query": word_query}


def personalised_dot(user: dict[str, Tensor], candidates: dict[str, Tensor], options: Options) -> Tensor:
    """The dot product with each candidate, as this reader reads its title."""
    vectors = WordAttention(name="candidate_attention")([candidates["states"], user["word_query"]])
    return DotProduct(name="dot")([user["interests"], vectors])


personalised.scorer = personalised_dot  # type: ignore[attr-defined]
npa = Architecture(word_states, personalised, options=Options, name="npa")
