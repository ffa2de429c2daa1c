"""Keras layers on padded tensors with Keras masks. They build every model of the zoo, and work in any other."""

from kerasrec.layers.additive_attention import AdditiveAttention
from kerasrec.layers.cluster_attention import ClusterAttention
from kerasrec.layers.convolution import MaskedConv1D
from kerasrec.layers.cross_selection_gate import CrossSelectionGate
from kerasrec.layers.dot_product import DotProduct
from kerasrec.layers.hierarchical_cluster_gcn import HierarchicalClusterGCN
from kerasrec.layers.history_similarity import HistorySimilarity
from kerasrec.layers.lookup import Lookup
from kerasrec.layers.masked_mean import MaskedMean
from kerasrec.layers.masked_user_embedding import MaskedUserEmbedding, fitting_rank
from kerasrec.layers.masks import GetMask, WithMask
from kerasrec.layers.query_attention import QueryAttention
from kerasrec.layers.recurrent import MaskedBiLSTM, MaskedGRU
from kerasrec.layers.self_attention import SelfAttention
from kerasrec.layers.sequences import SequenceLayer, Sequences
from kerasrec.layers.unit_length import UnitLength

__all__ = [
    "AdditiveAttention",
    "ClusterAttention",
    "CrossSelectionGate",
    "DotProduct",
    "GetMask",
    "HierarchicalClusterGCN",
    "HistorySimilarity",
    "Lookup",
    "MaskedBiLSTM",
    "MaskedConv1D",
    "MaskedGRU",
    "MaskedMean",
    "MaskedUserEmbedding",
    "QueryAttention",
    "SelfAttention",
    "SequenceLayer",
    "Sequences",
    "UnitLength",
    "WithMask",
    "fitting_rank",
]
