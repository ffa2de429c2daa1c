"""NRMS: Wu et al., "Neural News Recommendation with Multi-Head Self-Attention", EMNLP 2019."""

from dataclasses import dataclass

from keras.layers import Dropout

import kerasrec
from kerasrec import Architecture, Article, Reader, option
from kerasrec.backend import Tensor
from kerasrec.layers import AdditiveAttention, SelfAttention


@dataclass(frozen=True)
class Options(kerasrec.Options):
    heads: int = option(16, "The number of attention heads.", 1)
    head_dim: int = option(16, "The width of a head.", 1)


def title_self_attention(article: Article, options: Options) -> Tensor:
    """Multi-head self-attention over the title's words, then attention pooling."""
    states = SelfAttention(options.heads, options.head_dim, name="title_heads")(article.text("title"))
    return AdditiveAttention(options.attention_dim or None, name="title_attention")(Dropout(options.dropout)(states))


def history_self_attention(reader: Reader, options: Options) -> Tensor:
    """The same over the history."""
    heads = SelfAttention(options.heads, -(-reader.width // options.heads), reader.width, name="history_heads")
    return AdditiveAttention(options.attention_dim or None, name="history_attention")(heads(reader.history))


nrms = Architecture(title_self_attention, history_self_attention, options=Options, name="nrms")
