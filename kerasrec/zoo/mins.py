"""MINS: Wang et al., "News Recommendation via Multi-interest News Sequence Modelling", ICASSP 2022."""

from dataclasses import dataclass

from keras import ops
from keras.layers import Concatenate, Dense, Dropout

import kerasrec
from kerasrec import Architecture, Article, KerasrecError, Reader, option
from kerasrec.backend import Tensor
from kerasrec.layers import AdditiveAttention, MaskedGRU, SelfAttention
from kerasrec.zoo.parts import enlarged


@dataclass(frozen=True)
class Options(kerasrec.Options):
    category_dim: int = 100
    heads: int = option(15, "The number of attention heads.", 1)
    head_dim: int = option(20, "The width of a head.", 1)
    channels: int = option(6, "The number of interests, each with a GRU of its own.", 1)


def self_attentive_views(article: Article, options: Options) -> Tensor:
    """Attention over four views: self-attention for the title and the abstract, and a dense layer for each category."""
    units, texts, views = options.attention_dim or None, ("title", "abstract"), []
    for text, words in zip(texts, article.words(options, *texts), strict=True):
        states = SelfAttention(options.heads, options.head_dim, name=f"{text}_heads")(words)
        views.append(AdditiveAttention(units, name=f"{text}_attention")(Dropout(options.dropout)(states)))
    for column in "category", "subcategory":
        views.append(Dense(views[0].shape[-1], "relu", name=f"{column}_view")(article.category(column)))
    return AdditiveAttention(units, name="view_attention")(ops.stack(views, axis=1))


def parallel_interests(reader: Reader, options: Options) -> Tensor:
    """In each channel, a head of self-attention picks one interest out of the history, and a GRU follows it in time."""
    if options.channels > reader.width:
        raise KerasrecError(f"{options.channels} channels cannot share a news vector of width {reader.width}.")
    history, interests = enlarged(reader.history, options), []
    for channel in range(options.channels):
        width = len(range(channel, reader.width, options.channels))  # together as wide as a news vector
        detected = SelfAttention(1, width, name=f"interest_{channel}")(history)
        interests.append(MaskedGRU(width, name=f"channel_{channel}")(detected))
    return Concatenate()(interests)


mins = Architecture(self_attentive_views, parallel_interests, options=Options, name="mins")
