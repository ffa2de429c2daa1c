"""CNE-SUE: Mao, Zeng and Wong, "Neural News Recommendation with Collaborative News Encoding and Structural User
Encoding", Findings of EMNLP 2021."""

from dataclasses import dataclass
from typing import Any

from keras.layers import Concatenate, Dense, Dropout

import kerasrec
from kerasrec import Architecture, Article, KerasrecError, Reader, Request, option
from kerasrec.backend import Tensor
from kerasrec.layers import (
    AdditiveAttention,
    ClusterAttention,
    CrossSelectionGate,
    DotProduct,
    HierarchicalClusterGCN,
    MaskedBiLSTM,
    QueryAttention,
)

OTHER = {"title": "abstract", "abstract": "title"}


@dataclass(frozen=True)
class Options(kerasrec.Options):
    dropout: float = 0.25
    learning_rate: float = 2e-4
    clip_norm: float = 4.0
    batch_size: int = 128
    lstm_units: int = option(200, "The LSTM's width in each direction.", 1)
    cross_selection: bool = option(True, "Gate the title and the abstract with each other's memory.")
    cross_attention: bool = option(True, "Let the title and the abstract attend to each other.")
    gcn_depth: int = option(3, "Rounds of graph convolution. 0 leaves the GCN out.", 0)
    cluster_attention: bool = option(True, "Attend within and across clusters, or else pool the history.")
    user_dropout: float | None = option(None, "The user encoder's dropout rate. The default is dropout.", 0, 0.99)


def collaborative(article: Article, options: Options) -> Tensor:
    """A BiLSTM each for the title and the abstract, which gate and then attend to one another."""
    states, memories = {}, {}
    for text, words in zip(OTHER, article.words(options, *OTHER), strict=True):
        states[text], memories[text] = MaskedBiLSTM(options.lstm_units, name=f"{text}_lstm")(words)
    if options.cross_selection:
        states = {t: CrossSelectionGate(name=f"{t}_gate")([states[t], memories[OTHER[t]]]) for t in OTHER}
    vectors = own = {
        t: AdditiveAttention(options.attention_dim or None, name=f"{t}_attention")(states[t]) for t in OTHER
    }
    if options.cross_attention:
        attend = {t: QueryAttention(_units(options), name=f"{t}_cross_attention") for t in OTHER}
        vectors = {t: own[t] + attend[t]([states[t], own[OTHER[t]]]) for t in OTHER}
    categories = [Dropout(options.dropout)(vector) for vector in article.categories(options)]
    return Concatenate()([*vectors.values(), *categories])


def structural(reader: Reader, options: Options) -> Any:
    """A GCN over the history, whose articles form a cluster for each category."""
    rows = reader.history
    if options.gcn_depth:
        clusters, count = reader.clicked.ids("category")
        rows = HierarchicalClusterGCN(options.gcn_depth, _dropout(options), count, name="gcn")([rows, clusters])
    if not options.cluster_attention:
        return AdditiveAttention(options.attention_dim or None, name="history_attention")(rows)
    return {"rows": rows, "mapped": Dense(reader.width, name="cluster_map")(rows)}


def attend_to_clusters(user: Any, candidates: Tensor, request: Request, options: Options) -> Tensor:
    """Each candidate's dot product with its own user vector: attention within the clusters, and then across them."""
    if options.cluster_attention:
        clusters, count = request.clicked.ids("category")
        attention = ClusterAttention(_units(options), _dropout(options), count, name="cluster_attention")
        user = attention([user["rows"], user["mapped"], clusters, candidates])
    return DotProduct(name="dot")([user, candidates])


def _dropout(options: Options) -> float:
    return options.dropout if options.user_dropout is None else options.user_dropout


def _units(options: Options) -> int:
    if not options.attention_dim:
        raise KerasrecError("attention_dim must be at least 1 for CNE-SUE's cross-attention and cluster attention.")
    return options.attention_dim


structural.scorer = attend_to_clusters  # type: ignore[attr-defined]
cne_sue = Architecture(collaborative, structural, attend_to_clusters, Options, "cne_sue")
