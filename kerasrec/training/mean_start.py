"""Weights under which a user encoder averages the history, so that it keeps what a warm news encoder knows."""

import math
from itertools import islice
from typing import Any

import keras
import numpy as np

from kerasrec.batching.groups import only_histories
from kerasrec.batching.lexicon import Catalogue
from kerasrec.batching.packer import Packer
from kerasrec.data.log import Impressions
from kerasrec.evaluation.scoring import encode, encoded
from kerasrec.layers import MaskedUserEmbedding
from kerasrec.models.assembly import SCORE_SCALE
from kerasrec.models.ranker import Ranker
from kerasrec.training.student import as_student

_STEPS, _HISTORIES = 300, 64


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


def needs_teaching(model: Ranker) -> bool:
    """Whether the user encoder has weights that `start_as_mean` cannot set, as those of stock Keras layers."""
    return not model.per_candidate and any(
        layer.weights
        and not (hasattr(layer, "start_as_mean") or isinstance(layer, MaskedUserEmbedding))
        and layer.name != "user_projection"
        for layer in model.user_encoder.layers
    )


def teach_mean(model: Ranker, train: Impressions, rng: np.random.Generator) -> None:
    """Trains the user encoder to give the mean of the log's histories, unless it already does. No click is a label."""
    log = train.take(rng.permutation(np.flatnonzero(train.histories.lengths))[: _STEPS * _HISTORIES])
    log, encoder = log.latest_clicks(model.settings.history_length), model.user_encoder
    if not len(log) or "news" not in encoder.input:
        return
    catalogue = encoded(model, log.articles, log.mentioned_articles())
    assert catalogue.vectors is not None
    groups = only_histories(log.histories, np.zeros(len(log), np.int32))
    packer = Packer.measured(catalogue, encoder.input, groups, _HISTORIES)
    order = np.concatenate([rng.permutation(len(log)) for _ in range(math.ceil(_STEPS * _HISTORIES / len(log)))])
    with as_student(encoder, _STEPS, "mse") as student:
        for step, pack in enumerate(islice(packer.packs(groups, order), _STEPS)):
            wanted = np.zeros((1, packer.sizes["histories"], catalogue.vectors.shape[1]), np.float32)
            means = [catalogue.vectors[log.histories[row]].mean(axis=0) for row in pack.rows]
            wanted[0, : len(means)] = SCORE_SCALE * np.array(means)
            inputs = {name: pack.arrays[name][None] for name in encoder.input}
            if not step and student.test_on_batch(inputs, wanted) < 0.01 * np.mean(wanted**2):
                return
            student.train_on_batch(inputs, wanted)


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
