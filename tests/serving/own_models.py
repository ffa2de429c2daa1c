"""Users' models in stock layers, which between them read every kind of feature, and logs that have those."""

from dataclasses import replace

import keras
import numpy as np
from keras import layers, ops

import kerasrec
from kerasrec.data.attributes import Attributes
from kerasrec.layers import DotProduct
from tests.support import clean, scrambled


def enriched(log):
    """The log with further columns of its articles and events, and with the times of its histories' clicks."""
    rng, rows = np.random.default_rng(0), range(len(log.articles))
    columns = {
        "llm": rng.normal(size=(len(rows), 4)),
        "tags": [["a, b", "c", "d", "e"][: row % 5] for row in rows],
        "words": [None if row == 3 else 100 + 40 * (row % 7) for row in rows],
        "region": [("north", "south", "east")[row % 3] for row in rows],
    }
    devices = [("mobile", "desktop", None)[row % 3] for row in range(len(log))]
    return replace(
        log,
        articles=replace(log.articles, attributes=Attributes.of(columns)),
        attributes=Attributes.of({"device": devices, "width": 300 + 50 * np.arange(len(log))}),
        history_times=log.times.min() - rng.integers(1, 300, len(log.histories.values)).astype("timedelta64[m]"),
    )


@keras.saving.register_keras_serializable("tests")
class Faded(layers.Layer):
    def call(self, history, ages):
        return history / (1 + ages)

    def compute_mask(self, history, mask=None):
        return mask


def columns_model():
    """No text. It reads ages and the request's columns, and scores each candidate apart."""

    def news_encoder(article, options):
        tags = layers.GlobalAveragePooling1D()(article.id_list("tags", 3, length=3))
        return layers.Dense(5)(layers.Concatenate()([article.vector("llm"), tags]))

    def user_encoder(reader, options):
        recent = layers.GRU(4)(Faded()(reader.history, reader.ages))
        own = layers.Embedding(reader.users()[1], 2)(reader.users()[0])
        parts = [recent, own, reader.category("device", 2), reader.number("width")]
        return layers.Dense(reader.width)(layers.Concatenate()(parts))

    def scorer(user, candidates, request, options):
        match = ops.expand_dims(DotProduct()([user, candidates]), -1)
        parts = [match, request.shown.number("words"), request.shown.category("region", 2)]
        return layers.Dense(1)(layers.Concatenate()(parts))

    return scrambled(kerasrec.ranker(enriched(clean()), news_encoder, user_encoder, scorer, history_length=6))


def states_model():
    """Its news encoder gives word states. Its candidates attend to one another, and it reads a signal."""

    def news_encoder(article, options):
        states = layers.Conv1D(4, 3, padding="same")(article.text("title"))
        return {"vector": layers.LSTM(4)(states), "states": states}

    def user_encoder(reader, options):
        words = ops.sum(reader.history["states"], axis=(1, 2))
        return layers.Dense(4, "tanh")(words) + layers.GlobalAveragePooling1D()(reader.history["vector"])

    def scorer(user, candidates, request, options):
        vectors = candidates["vector"]
        vectors = layers.MultiHeadAttention(2, 2)(vectors, vectors) + ops.sum(candidates["states"], axis=2)
        return ops.sum(vectors * user[:, None], axis=-1) + layers.Dense(1)(request.signals("exposure_1h"))[..., 0]

    options = {"history_length": 6, "title_length": 5, "word_dim": 4}
    return scrambled(kerasrec.ranker(clean(), news_encoder, user_encoder, scorer, **options))


OWN = {"columns": columns_model, "states": states_model}
