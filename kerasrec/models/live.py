"""The scorer that joins any model's score with point-in-time signals."""

from keras import layers, ops

from kerasrec.backend import Tensor
from kerasrec.layers import HistorySimilarity, MaskedMean
from kerasrec.models.inputs import Request
from kerasrec.models.losses import ListLogSoftmax

_WIDTH = 64


def live(scores: Tensor, history: Tensor, candidates: Tensor, request: Request) -> Tensor:
    """Each candidate's log probability within its impression."""
    real = request.input("candidates_mask", None, dtype="bool")

    def list_mean(values: Tensor) -> Tensor:
        return ops.zeros_like(values) + ops.expand_dims(MaskedMean()(values, mask=real), 1)

    similarity = layers.Rescaling(8.0)(HistorySimilarity()([history, candidates]))
    features = layers.Concatenate()([request.signals(), similarity, ops.expand_dims(ops.clip(scores, -30, 30), -1)])
    features = layers.Concatenate()([features, features - list_mean(features)])
    hidden = layers.Dense(_WIDTH, "silu", name="candidate_layer")(features)
    hidden = layers.Dropout(0.1, noise_shape=(None, 1, None), name="live_dropout")(hidden)
    hidden = layers.Dense(_WIDTH, "silu", name="list_layer")(layers.Concatenate()([hidden, list_mean(hidden)]))
    output = layers.Dense(1, use_bias=False, kernel_initializer="zeros", name="logit")
    return ListLogSoftmax()(ops.squeeze(output(layers.Concatenate()([hidden, features])), -1), real)
