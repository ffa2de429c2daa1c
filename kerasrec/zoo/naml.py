"""NAML: Wu et al., "Neural News Recommendation with Attentive Multi-View Learning", IJCAI 2019."""

from dataclasses import dataclass

from keras import ops
from keras.layers import Dense, Dropout

import kerasrec
from kerasrec import Architecture, Article, Reader, option
from kerasrec.backend import Tensor
from kerasrec.layers import AdditiveAttention, MaskedConv1D


@dataclass(frozen=True)
class Options(kerasrec.Options):
    filters: int = option(400, "The number of convolution filters.", 1)
    window: int = option(3, "The convolution's window.", 1)


def multi_view(article: Article, options: Options) -> Tensor:
    """Attention over four views: a CNN each for the title and the abstract, and a dense layer for each category."""
    views, units, texts = [], options.attention_dim or None, ("title", "abstract")
    for text, words in zip(texts, article.words(options, *texts), strict=True):
        states = MaskedConv1D(options.filters, options.window, name=f"{text}_cnn")(words)
        views.append(AdditiveAttention(units, name=f"{text}_attention")(Dropout(options.dropout)(states)))
    for name, vector in zip(("category", "subcategory"), article.categories(options), strict=True):
        views.append(Dense(options.filters, "relu", name=f"{name}_view")(vector))
    return AdditiveAttention(units, name="view_attention")(ops.stack(views, axis=1))


def history_attention(reader: Reader, options: kerasrec.Options) -> Tensor:
    """Attention pooling over the history."""
    return AdditiveAttention(options.attention_dim or None, name="history_attention")(reader.history)


naml = Architecture(multi_view, history_attention, options=Options, name="naml")
