"""LSTUR: An et al., "Neural News Recommendation with Long- and Short-term User Representations", ACL 2019."""

from dataclasses import dataclass

from keras import ops
from keras.layers import LSTM, Concatenate, Dropout

from kerasrec import Architecture, Article, KerasrecError, Reader, option
from kerasrec.backend import Tensor
from kerasrec.layers import AdditiveAttention, MaskedConv1D, MaskedGRU, MaskedMean, MaskedUserEmbedding, fitting_rank
from kerasrec.zoo.parts import CategoryOptions, category_vectors


@dataclass(frozen=True)
class TitleOptions(CategoryOptions):
    filters: int = option(400, "The number of convolution filters.", 1)
    window: int = option(3, "The convolution's window.", 1)
    title_lstm: bool = option(False, "Read the title with an LSTM of `filters` units, in place of the convolution.")
    title_attention: bool = option(True, "Pool the title's states by attention, or else take their mean.")
    title_first: bool = option(False, "Order the news vector as the paper does: title, category, subcategory.")


@dataclass(frozen=True)
class Options(TitleOptions):
    short_term: bool = option(True, "Use the GRU over the history.")
    history_encoder: str = option("gru", "gru or lstm. Without the long-term vector, also attention or mean.")
    long_term: bool = option(True, "Use a vector per reader.")
    mask_rate: float = option(0.5, "How often training hides the reader's vector.", 0, 1)
    user_rank: int | None = option(None, "The rank of the user table. 0 is full; the default fits the data.", 0)


def title_cnn(article: Article, options: TitleOptions) -> Tensor:
    """`[category ; subcategory ; title]`. By default the categories come first, to face LSTUR-con's short-term part."""
    if options.title_lstm:
        read = LSTM(options.filters, return_sequences=True, name="title_lstm")
    else:
        read = MaskedConv1D(options.filters, options.window, name="title_cnn")
    title = _pooled(Dropout(options.dropout)(read(article.text("title"))), "title", options.title_attention, options)
    labels = category_vectors(article, options)
    return Concatenate()([title, *labels] if options.title_first else [*labels, title])


def gru_initialised(reader: Reader, options: Options) -> Tensor:
    """A GRU over the history that starts from the reader's long-term vector."""
    if not (options.short_term or options.long_term):
        raise KerasrecError("LSTUR needs short_term, long_term or both.")
    start = [long_term(reader, reader.width, options)] if options.long_term else []
    return short_term(reader, reader.width, start, options) if options.short_term else start[0]


def gru_concatenated(reader: Reader, options: Options) -> Tensor:
    """`[short-term ; long-term]`. With only one of the two it is the same as `gru_initialised`."""
    if not (options.short_term and options.long_term):
        return gru_initialised(reader, options)
    half = reader.width // 2
    recent = short_term(reader, reader.width - (0 if options.projection else half), [], options)
    return Concatenate()([recent, long_term(reader, half, options)])


def short_term(reader: Reader, width: int, start: list[Tensor], options: Options) -> Tensor:
    if (kind := options.history_encoder) == "gru":
        return MaskedGRU(width, name="short_term")([reader.history, *start])
    if kind == "lstm":
        state = [start[0], ops.zeros_like(start[0])] if start else None
        return LSTM(width, name="short_term")(reader.history, initial_state=state)
    if kind not in ("attention", "mean") or options.long_term:
        raise KerasrecError(f"history_encoder must be gru or lstm, or attention or mean without long_term, not {kind}.")
    return _pooled(reader.history, "history", kind == "attention", options)


def long_term(reader: Reader, width: int, options: Options) -> Tensor:
    users, rows = reader.users()
    rank = fitting_rank(rows, width) if options.user_rank is None else options.user_rank
    return MaskedUserEmbedding(rows, width, options.mask_rate, rank or None, name="long_term")(users)


def _pooled(states: Tensor, name: str, by_attention: bool, options: TitleOptions) -> Tensor:
    if by_attention:
        return AdditiveAttention(options.attention_dim or None, name=f"{name}_attention")(states)
    return MaskedMean(name=f"{name}_average")(states)


lstur_ini = Architecture(title_cnn, gru_initialised, options=Options, name="lstur_ini")
lstur_con = Architecture(title_cnn, gru_concatenated, options=Options, name="lstur_con")
