"""CNE-SUE: Mao, Zeng and Wong, "Neural News Recommendation with Collaborative News Encoding and Structural User
Encoding", Findings of EMNLP 2021."""

from dataclasses import dataclass
from typing import Any

from keras import ops
from keras.layers import Add, Concatenate, Dense, Dropout

from kerasrec import Architecture, Article, KerasrecError, Reader, Request, option
from kerasrec.backend import Tensor
from kerasrec.layers import (
    AdditiveAttention,
    ClusterAttention,
    CrossSelectionGate,
    DotProduct,
    GetMask,
    HierarchicalClusterGCN,
    MaskedBiLSTM,
    QueryAttention,
    WithMask,
)
from kerasrec.layers.lookup import Lookup
from kerasrec.zoo.parts import CategoryOptions, category_vectors


@dataclass(frozen=True)
class Options(CategoryOptions):
    dropout: float = 0.25
    learning_rate: float = 2e-4
    clip_norm: float = 4.0
    batch_size: int = 128
    lstm_units: int = option(200, "The LSTM's width in each direction.", 1)
    title: bool = option(True, "Read the title.")
    content: bool = option(True, "Read the content: the abstract, or the body.")
    body: bool = option(False, "Take the column body as the content, if the articles have one.")
    cross_selection: bool = option(True, "Gate the title and the abstract with each other's memory.")
    cross_attention: bool = option(True, "Let the title and the abstract attend to each other.")
    gcn_depth: int = option(3, "Rounds of graph convolution. 0 leaves the GCN out.", 0)
    learned_proxies: bool = option(False, "Learn a vector for each category's proxy node, which is otherwise zero.")
    gcn_bias: bool = option(False, "Give each round of graph convolution a bias.")
    gcn_skip: bool = option(False, "Add the history once more after the GCN.")
    cluster_attention: bool = option(True, "Attend within and across clusters, or else pool the history.")
    wide_attention: bool = option(False, "Make cluster attention at least a quarter as wide as a news vector.")
    padding_cluster: bool = option(False, "Also attend to a cluster that stands for the history's padding.")
    user_dropout: float | None = option(None, "The user encoder's dropout rate. The default is dropout.", 0, 0.99)


def collaborative(article: Article, options: Options) -> Tensor:
    """A BiLSTM each for the title and the content, which gate and then attend to one another."""
    texts = ["title"] if options.title else []
    if options.content:
        texts.append("body" if options.body and article.has("body") else "abstract")
    if not texts:
        raise KerasrecError("CNE-SUE needs title, content or both.")
    other, both, states, memories = dict(zip(texts, texts[::-1], strict=True)), len(texts) == 2, {}, {}
    for text, words in zip(texts, article.words(options, *texts), strict=True):
        states[text], memories[text] = MaskedBiLSTM(options.lstm_units, name=f"{text}_lstm")(words)
    if both and options.cross_selection:
        states = {t: CrossSelectionGate(name=f"{t}_gate")([states[t], memories[other[t]]]) for t in texts}
    vectors = own = {
        t: AdditiveAttention(options.attention_dim or None, name=f"{t}_attention")(states[t]) for t in texts
    }
    if both and options.cross_attention:
        attend = {t: QueryAttention(_units(options), name=f"{t}_cross_attention") for t in texts}
        vectors = {t: own[t] + attend[t]([states[t], own[other[t]]]) for t in texts}
    categories = [Dropout(options.dropout)(vector) for vector in category_vectors(article, options)]
    return Concatenate()([*vectors.values(), *categories])


def structural(reader: Reader, options: Options) -> Any:
    """A GCN over the history, whose articles form a cluster for each category."""
    rows = reader.history
    if options.gcn_depth:
        clusters, count = reader.clicked.ids("category")
        proxies = [Lookup(count, reader.width, "zeros", name="proxies")(clusters)] if options.learned_proxies else []
        gcn = HierarchicalClusterGCN(options.gcn_depth, _dropout(options), count, options.gcn_bias, name="gcn")
        rows = gcn([rows, clusters, *proxies])
        rows = Add()([rows, reader.history]) if options.gcn_skip else rows
    if not options.cluster_attention:
        return AdditiveAttention(options.attention_dim or None, name="history_attention")(rows)
    rows = _with_padding_row(rows) if options.padding_cluster else rows
    return {"rows": rows, "mapped": Dense(reader.width, name="cluster_map")(rows)}


def attend_to_clusters(user: Any, candidates: Tensor, request: Request, options: Options) -> Tensor:
    """Each candidate's dot product with its own user vector: attention within the clusters, and then across them."""
    if options.cluster_attention:
        clusters, count = request.clicked.ids("category")
        if options.padding_cluster:  # with an id that no category will ever have
            clusters = ops.pad(clusters, ((0, 0), (0, 1)), constant_values=-1)
        units = max(_units(options), request.width // 4 * options.wide_attention)
        bound = None if options.padding_cluster else count
        attention = ClusterAttention(units, _dropout(options), bound, name="cluster_attention")
        user = attention([user["rows"], user["mapped"], clusters, candidates])
    return DotProduct(name="dot")([user, candidates])


def _with_padding_row(rows: Tensor) -> Tensor:
    """Appends a real step: a learned vector, or zeros for a history that is full."""
    real = GetMask()(rows)
    short = ops.expand_dims(ops.cast(ops.logical_not(ops.all(real, axis=1, keepdims=True)), rows.dtype), -1)
    row = Dense(rows.shape[-1], use_bias=False, kernel_initializer="zeros", name="padding_row")(short)
    return WithMask()([ops.concatenate(pair, axis=1) for pair in ([rows, row], [real, ops.ones_like(real[:, :1])])])


def _dropout(options: Options) -> float:
    return options.dropout if options.user_dropout is None else options.user_dropout


def _units(options: Options) -> int:
    if not options.attention_dim:
        raise KerasrecError("attention_dim must be at least 1 for CNE-SUE's cross-attention and cluster attention.")
    return options.attention_dim


structural.scorer = attend_to_clusters  # type: ignore[attr-defined]
cne_sue = Architecture(collaborative, structural, attend_to_clusters, Options, "cne_sue")
