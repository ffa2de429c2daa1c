"""The users' own classes that the stored files name."""

import keras
from keras import ops

registered = keras.saving.register_keras_serializable("stored")


@registered
class FadingMean(keras.layers.Layer):
    def build(self, history_shape):
        self.decay = self.add_weight((), "zeros", name="decay")

    def call(self, history, real):
        real = ops.cast(real, history.dtype)
        age = ops.sum(real, axis=1, keepdims=True) - ops.cumsum(real, axis=1)
        weights = (real * ops.exp(-self.decay * age))[..., None]
        return ops.sum(weights * history, axis=1) / (ops.sum(weights, axis=1) + 1e-6)


@registered
class Mixing(keras.layers.Layer):
    """Counts on three axes: packs, articles and width."""

    def build(self, vectors_shape):
        self.kernel = self.add_weight((vectors_shape[2],) * 2, name="kernel")

    def call(self, vectors):
        return ops.einsum("pad,de->pae", vectors, self.kernel)


@registered
class FirstInLane(keras.layers.Layer):
    def call(self, vectors, spans):
        return vectors * ops.cast(spans[..., :1] == 0, vectors.dtype)
