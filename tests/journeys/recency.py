"""A user's model as version 0.2.0 documented it, which must keep working."""

import keras
from keras import ops

import kerasrec
from kerasrec.models.news_encoders import title_cnn


@keras.saving.register_keras_serializable("recency")
class FadingMean(keras.layers.Layer):
    """A mean of the history that learns how fast older clicks fade."""

    def build(self, history_shape):
        self.decay = self.add_weight((), "zeros", name="decay")

    def call(self, history, real):
        real = ops.cast(real, history.dtype)
        age = ops.sum(real, axis=1, keepdims=True) - ops.cumsum(real, axis=1)
        weights = (real * ops.exp(-self.decay * age))[..., None]
        return ops.sum(weights * history, axis=1) / (ops.sum(weights, axis=1) + 1e-6)


def fading_mean(readers, settings):
    history, real = readers.history.padded()  # (batch, steps, width), oldest first, and (batch, steps)
    return readers.history.to_packs(FadingMean()(history, real))


def recency(train, **settings):
    return kerasrec.ranker(train, title_cnn, fading_mean, **settings)
