"""LSTUR: An et al., "Neural News Recommendation with Long- and Short-term User Representations", ACL 2019."""

from dataclasses import dataclass

from keras.layers import Concatenate, Dropout

import kerasrec
from kerasrec import Architecture, Article, KerasrecError, Reader, option
from kerasrec.backend import Tensor
from kerasrec.layers import AdditiveAttention, MaskedConv1D, MaskedGRU, MaskedUserEmbedding, fitting_rank


@dataclass(frozen=True)
class Options(kerasrec.Options):
    filters: int = option(400, "The number of convolution filters.", 1)
    window: int = option(3, "The convolution's window.", 1)
    short_term: bool = option(True, "Use the GRU over the history.")
    long_term: bool = option(True, "Use a vector per reader.")
    mask_rate: float = option(0.5, "How often training hides the reader's vector.", 0, 1)
    user_rank: int | None = option(None, "The rank of the user table. 0 is full; the default fits the data.", 0)


def title_cnn(article: Article, options: Options) -> Tensor:
    """`[category ; subcategory ; title]`. The categories come first, to face LSTUR-con's short-term part."""
    states = MaskedConv1D(options.filters, options.window, name="title_cnn")(article.text("title"))
    title = AdditiveAttention(options.attention_dim or None, name="title_attention")(Dropout(options.dropout)(states))
    return Concatenate()([*article.categories(options), title])


def gru_initialised(reader: Reader, options: Options) -> Tensor:
    """A GRU over the history that starts from the reader's long-term vector."""
    if not (options.short_term or options.long_term):
        raise KerasrecError("LSTUR needs short_term, long_term or both.")
    start = [long_term(reader, reader.width, options)] if options.long_term else []
    return MaskedGRU(reader.width, name="short_term")([reader.history, *start]) if options.short_term else start[0]


def gru_concatenated(reader: Reader, options: Options) -> Tensor:
    """`[short-term ; long-term]`. With only one of the two it is the same as `gru_initialised`."""
    if not (options.short_term and options.long_term):
        return gru_initialised(reader, options)
    half = reader.width // 2
    short_term = MaskedGRU(reader.width - (0 if options.projection else half), name="short_term")(reader.history)
    return Concatenate()([short_term, long_term(reader, half, options)])


def long_term(reader: Reader, width: int, options: Options) -> Tensor:
    users, rows = reader.users()
    rank = fitting_rank(rows, width) if options.user_rank is None else options.user_rank
    return MaskedUserEmbedding(rows, width, options.mask_rate, rank or None, name="long_term")(users)


lstur_ini = Architecture(title_cnn, gru_initialised, options=Options, name="lstur_ini")
lstur_con = Architecture(title_cnn, gru_concatenated, options=Options, name="lstur_con")
