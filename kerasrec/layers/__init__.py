"""Keras layers. The four exported here also work in any model, on padded batches with a mask."""

from kerasrec.layers.additive_attention import AdditiveAttention
from kerasrec.layers.cross_selection_gate import CrossSelectionGate
from kerasrec.layers.hierarchical_cluster_gcn import HierarchicalClusterGCN
from kerasrec.layers.masked_user_embedding import MaskedUserEmbedding

__all__ = ["AdditiveAttention", "CrossSelectionGate", "HierarchicalClusterGCN", "MaskedUserEmbedding"]
