"""Losses over lists of candidates, to which the padding adds nothing."""

from typing import Any

import keras
from keras import losses, ops

from kerasrec.backend import Tensor
from kerasrec.errors import KerasrecError
from kerasrec.layers.functions import IMPOSSIBLE, serializable

_BY_CANDIDATE = (
    *(losses.BinaryCrossentropy, losses.BinaryFocalCrossentropy, losses.Hinge, losses.SquaredHinge),
    *(losses.MeanSquaredError, losses.MeanAbsoluteError, losses.Huber),
)


def checked(loss: Any) -> Any:
    """The loss, by default a softmax cross-entropy. One on probabilities would train to nothing, with no error."""
    if loss is None:
        return losses.CategoricalCrossentropy(from_logits=True, reduction="mean_with_sample_weight")
    found = losses.get(loss) if isinstance(loss, str) else loss
    on_probabilities = found in (losses.categorical_crossentropy, losses.binary_crossentropy)
    if on_probabilities or getattr(found, "from_logits", True) is False:
        raise KerasrecError(
            "That loss takes probabilities, but a model's scores are logits. Leave the loss out to keep the "
            "model's own, or give one with from_logits=True."
        )
    return loss


def without_padding(loss: Any, labels: Tensor, scores: Tensor, weights: Tensor | None) -> tuple[Tensor, ...]:
    """Labels, scores and weights on which `loss` gives what it would on each row's real candidates alone."""
    real = ops.cast(scores > IMPOSSIBLE / 2, scores.dtype)
    if isinstance(loss, _BY_CANDIDATE) or loss in ("mse", "mae", "hinge", "squared_hinge", "huber"):
        return labels[..., None], (scores * real)[..., None], real if weights is None else real * weights[..., None]
    if smoothing := getattr(loss, "label_smoothing", 0):  # Keras will spread it over all slots, which this undoes
        spread = real / ops.maximum(ops.sum(real, axis=-1, keepdims=True), 1) - 1 / ops.shape(real)[-1]
        lowest = ops.stop_gradient(ops.min(ops.where(real > 0, scores, 0), axis=-1, keepdims=True)) - 30
        return labels + spread * smoothing / (1 - smoothing), ops.where(real > 0, scores, lowest), weights
    return labels, scores, weights


@serializable
class ListLogSoftmax(keras.layers.Layer):
    """Turns `(batch, candidates)` logits and their mask into the log probability that each is its list's click."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})

    def call(self, logits: Tensor, real: Tensor) -> Tensor:
        logits = ops.where(real, logits, IMPOSSIBLE)
        return logits - ops.logsumexp(logits, axis=-1, keepdims=True)

    def compute_mask(self, inputs: Tensor, mask: Any = None) -> None:
        return None

    def compute_output_shape(self, logits_shape: Any) -> Any:
        return logits_shape
