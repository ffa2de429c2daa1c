"""News encoders: functions from a pack's articles to a vector for each."""

import keras

from kerasrec.backend import Tensor
from kerasrec.errors import KerasrecError
from kerasrec.layers import AdditiveAttention, CrossSelectionGate
from kerasrec.layers.convolution import LaneConvolution
from kerasrec.layers.query_attention import Probe, ProbeAttention
from kerasrec.layers.recurrent import LaneBiLSTM
from kerasrec.layers.self_attention import LaneSelfAttention
from kerasrec.layers.sentence_encoder import SentenceEncoder
from kerasrec.layers.view_attention import ViewAttention
from kerasrec.models.inputs import ArticleInputs, Sequences
from kerasrec.settings import Settings
from kerasrec.text import pretrained


def title_cnn(articles: ArticleInputs, settings: Settings) -> Tensor:
    """LSTUR's: `[category ; subcategory ; title]`. The categories come first, to face LSTUR-con's short-term part."""
    (title,) = articles.words(settings, "title")
    return keras.layers.Concatenate()([*articles.categories(settings), _convolve(title, settings, "title")])


def collaborative(articles: ArticleInputs, settings: Settings) -> Tensor:
    """CNE-SUE's: a BiLSTM each for title and abstract, which gate and then attend to one another."""
    names = ("title", "abstract")
    texts = articles.words(settings, *names)
    read = [
        LaneBiLSTM(settings.lstm_units, name=f"{n}_lstm")(t.table, t.lanes) for n, t in zip(names, texts, strict=True)
    ]
    states, memories = zip(*read, strict=True)
    sides = list(enumerate(zip(names, texts, strict=True)))
    if settings.cross_selection:
        states = tuple(
            CrossSelectionGate(name=f"{name}_gate")([states[i], memories[1 - i]], lanes=text.lanes)
            for i, (name, text) in sides
        )
    vectors = own = [_pool(states[i], text, settings, name) for i, (name, text) in sides]
    if settings.cross_attention:
        probes = [probe(settings, own[0].shape[-1], f"{name}_probe")(own[1 - i]) for i, (name, _) in sides]
        vectors = [own[i] + ProbeAttention()(states[i], probes[i], text.lanes) for i, (_, text) in sides]
    categories = [keras.layers.Dropout(settings.dropout)(vector) for vector in articles.categories(settings)]
    return keras.layers.Concatenate()([*vectors, *categories])


def title_self_attention(articles: ArticleInputs, settings: Settings) -> Tensor:
    """NRMS's: multi-head self-attention over the title's words, then attention pooling."""
    (title,) = articles.words(settings, "title")
    states = LaneSelfAttention(settings.heads, settings.head_dim, name="title_heads")(title.table, title.lanes)
    return _pool(_lane_dropout(states, settings), title, settings, "title")


def multi_view(articles: ArticleInputs, settings: Settings) -> Tensor:
    """NAML's: attention over four views, a CNN each for title and abstract and a dense layer for each category."""
    title, abstract = articles.words(settings, "title", "abstract")
    views = [_convolve(title, settings, "title"), _convolve(abstract, settings, "abstract")]
    for name, vector in zip(("category", "subcategory"), articles.categories(settings), strict=True):
        views.append(keras.layers.Dense(settings.filters, "relu", name=f"{name}_view")(vector))
    return ViewAttention(settings.attention_dim or None, name="view_attention")(views)


def transformer(articles: ArticleInputs, settings: Settings) -> Tensor:
    """A keras-nlp backbone's pooled states over the title, at unit length."""
    assert settings.backbone, "`ranker` chooses this encoder when a backbone is named"
    text_model = pretrained.load(settings.backbone)
    (title,) = articles.tokens(text_model.tokenizer, settings, "title")
    return sentence_vectors(text_model, title)


def sentence_vectors(text_model: pretrained.TextModel, tokens: Sequences) -> Tensor:
    encoder = SentenceEncoder(text_model.backbone, text_model.pooling, text_model.head, name="transformer")
    return tokens.to_packs(encoder(*tokens.padded(never_empty=False)))


def probe(settings: Settings, width: int, name: str) -> Probe:
    if not settings.attention_dim:
        raise KerasrecError("attention_dim must be at least 1 for CNE-SUE's cross-attention and cluster attention.")
    return Probe(settings.attention_dim, width, name=name)


def _convolve(text: Sequences, settings: Settings, name: str) -> Tensor:
    states = LaneConvolution(settings.filters, settings.window, name=f"{name}_cnn")(text.table, text.lanes)
    return _pool(_lane_dropout(states, settings), text, settings, name)


def _pool(states: Tensor, text: Sequences, settings: Settings, name: str) -> Tensor:
    return AdditiveAttention(settings.attention_dim or None, name=f"{name}_attention")(states, lanes=text.lanes)


def _lane_dropout(states: Tensor, settings: Settings) -> Tensor:
    # A text lies within one lane, so with one mask for all lanes each text still gets ordinary dropout.
    return keras.layers.Dropout(settings.dropout, noise_shape=(None, 1, None, None))(states)
