"""Weights under which a user encoder averages the history, so that it keeps what a warm news encoder knows."""

from typing import Any

import keras
import numpy as np

from kerasrec.batching.lexicon import Catalogue
from kerasrec.evaluation.scoring import encode
from kerasrec.models.ranker import Ranker


def start_as_mean(model: Ranker, catalogue: Catalogue, rows: np.ndarray) -> None:
    """Sets the user encoder of a model with a projection. `rows` is a sample of the catalogue."""
    for layer in model.user_encoder.layers:
        if hasattr(layer, "start_as_mean"):
            layer.start_as_mean()
    kernel = model.user_encoder.get_layer("user_projection").kernel
    inputs, width = kernel.shape
    kernel.assign(np.eye(inputs, width) + np.eye(inputs, width, -width))  # LSTUR-con adds its long-term part
    if {"gcn", "cluster_attention"} <= {layer.name for layer in model.user_encoder.layers}:
        _weigh_clusters_by_size(model, catalogue, rows)


def _weigh_clusters_by_size(model: Ranker, catalogue: Catalogue, rows: np.ndarray) -> None:
    """Makes CNE-SUE's user encoder, which would count every cluster alike, give more weight to the larger ones.

    The two least informative dimensions are set aside. In one, every article holds about `level`. The GCN's first
    round copies it to the other times n / (n + 1) for a cluster of n articles, and the attention across clusters turns
    that into a logit that grows about like log n.
    """
    constant, size, level, copy_gain, logit_gain = -2, -1, 0.2, 4.0, 5.0
    layer, news = model.user_encoder.get_layer, model.news_encoder.get_layer("news_projection")
    vectors = encode(keras.Model(model.news_encoder.input, news.output), catalogue, rows)[rows]

    def put(weight: keras.Variable, where: Any, value: Any) -> None:
        values = np.array(keras.ops.convert_to_numpy(weight))
        values[where] = value
        weight.assign(values)

    put(news.kernel, np.s_[:, constant:], 0)
    put(news.bias, np.s_[constant:], [level * np.linalg.norm(vectors, axis=1).mean(), 0])
    put(layer("gcn").kernels[0], (constant, size), copy_gain)
    put(layer("user_projection").kernel, np.s_[constant:], 0)
    probe = layer("across_probe")
    direction = np.zeros(probe.width)
    direction[constant:] = logit_gain / level * np.array([-0.75, 1 / copy_gain])  # centred, as `level` varies a little
    put(probe.query_kernel, np.s_[:, -1], 0)
    put(probe.bias, -1, probe.units**0.5)
    put(probe.key_kernel, -1, direction)
