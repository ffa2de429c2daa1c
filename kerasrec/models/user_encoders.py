"""User encoders: functions from a pack's readers to a vector for each, or for each of their candidates."""

import keras

from kerasrec.backend import Tensor
from kerasrec.errors import KerasrecError
from kerasrec.layers import AdditiveAttention, HierarchicalClusterGCN, MaskedUserEmbedding
from kerasrec.layers.query_attention import ClusterAttention
from kerasrec.layers.recurrent import LaneGRU
from kerasrec.layers.self_attention import LaneSelfAttention
from kerasrec.models.inputs import ReaderInputs
from kerasrec.models.news_encoders import probe
from kerasrec.settings import Settings

FULL_TABLE_LIMIT = 30_000_000
"""Above this many weights, updating the user table would dominate a step, so it gets `LOW_RANK` by default."""
LOW_RANK = 16


def gru_initialised(readers: ReaderInputs, settings: Settings) -> Tensor:
    """LSTUR-ini's: a GRU over the history that starts from the reader's long-term vector."""
    _require_an_interest(settings)
    long_term = _long_term(readers, settings, readers.width) if settings.long_term else None
    return _short_term(readers, readers.width, long_term) if settings.short_term else long_term


def gru_concatenated(readers: ReaderInputs, settings: Settings) -> Tensor:
    """LSTUR-con's: `[short-term ; long-term]`. With only one of the two it is the same as LSTUR-ini's."""
    if not (settings.short_term and settings.long_term):
        return gru_initialised(readers, settings)
    half = readers.width // 2
    short_term = _short_term(readers, readers.width if settings.projection else readers.width - half)
    return keras.layers.Concatenate()([short_term, _long_term(readers, settings, half)])


def structural(readers: ReaderInputs, settings: Settings) -> Tensor:
    """CNE-SUE's: a GCN over the history's clusters, then each candidate's attention within and across them."""
    history, lanes = readers.history.in_lanes(), readers.history.lanes
    if (dropout := settings.user_dropout) is None:
        # A warm start sends each cluster's size through the GCN in one dimension, which dropout would erase.
        dropout = 0.0 if settings.projection else settings.dropout
    if settings.gcn_depth:
        gcn = HierarchicalClusterGCN(settings.gcn_depth, dropout, name="gcn")
        history = gcn([history, readers.clusters("places")], owners=readers.clusters("owners"))
    if not settings.cluster_attention:
        return _pool(history, readers, settings)
    within, across = (probe(settings, readers.width, f"{name}_probe")(readers.news) for name in ("within", "across"))
    clusters = {part: readers.clusters(part) for part in ("places", "members")}
    attention = ClusterAttention(dropout, name="cluster_attention")
    return attention(history, within, across, lanes, clusters, readers.lists)


def history_self_attention(readers: ReaderInputs, settings: Settings) -> Tensor:
    """NRMS's: multi-head self-attention over the history, then attention pooling."""
    heads = LaneSelfAttention(settings.heads, -(-readers.width // settings.heads), name="history_heads")
    return _pool(heads(readers.news, readers.history.lanes)[..., : readers.width], readers, settings)


def history_attention(readers: ReaderInputs, settings: Settings) -> Tensor:
    """NAML's: attention pooling over the history."""
    return _pool(readers.history.in_lanes(), readers, settings)


def _pool(history: Tensor, readers: ReaderInputs, settings: Settings) -> Tensor:
    attention = AdditiveAttention(settings.attention_dim or None, name="history_attention")
    return attention(history, lanes=readers.history.lanes)


def _require_an_interest(settings: Settings) -> None:
    if not (settings.short_term or settings.long_term):
        raise KerasrecError("LSTUR needs short_term, long_term or both.")


def _short_term(readers: ReaderInputs, width: int, initial: Tensor | None = None) -> Tensor:
    return LaneGRU(width, name="short_term")(readers.news, readers.history.lanes, initial=initial)


def _long_term(readers: ReaderInputs, settings: Settings, width: int) -> Tensor:
    users, rows = readers.users()
    rank = settings.user_rank
    if rank is None:
        rank = LOW_RANK if rows * width > FULL_TABLE_LIMIT else 0
    return MaskedUserEmbedding(rows, width, settings.mask_rate, rank or None, name="long_term")(users)
