"""The layers and the loss that rank an impression as a list."""

from typing import Any

import keras
from keras import ops

from kerasrec.backend import Tensor
from kerasrec.layers import packed


@packed.serializable
class HistorySimilarity(keras.layers.Layer):
    """How alike each candidate and its history are: `(packs, rows, slots, 3)`, and zeros for an empty history.

    The three figures are the mean cosine, the highest, and the mean of the three highest. No gradient flows back.
    """

    def call(self, news: Tensor, lanes: packed.Lanes, lists: dict[str, Tensor]) -> Tensor:
        news = packed.unit(ops.stop_gradient(news))
        spans = packed.gather(lanes["spans"], lists["readers"])
        places = packed.padded_places(spans, ops.shape(lanes["items"])[2] + 2)  # so that there are three to pick
        history = packed.gather(news, packed.gather(packed.flatten(lanes["items"]), places))
        cosines = ops.cast(ops.einsum("prsd,prtd->prst", packed.gather(news, lists["candidates"]), history), "float32")
        real, length = places[:, :, None] >= 0, ops.cast(spans[..., 1:], "float32")
        highest, _ = ops.top_k(ops.where(real, cosines, -2), 3)
        highest = ops.where(real[..., :3], highest, 0)
        mean = ops.sum(ops.where(real, cosines, 0), axis=-1) / ops.maximum(length, 1)
        figures = [mean, highest[..., 0], ops.sum(highest, axis=-1) / ops.clip(length, 1, 3)]
        return ops.cast(ops.stack(figures, axis=-1), self.compute_dtype)

    def compute_output_shape(self, news_shape: packed.Shape) -> packed.Shape:
        return (news_shape[0], None, None, 3)


class _PerList(keras.layers.Layer):
    """A layer on `(packs, rows, slots, ...)` values, where `lists`, `(packs, rows)`, numbers each row's impression."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})

    @staticmethod
    def segments(lists: Tensor, candidates: Tensor) -> tuple[Tensor, int]:
        return ops.where(candidates >= 0, lists[..., None], -1), ops.shape(lists)[1]

    def compute_output_shape(self, values_shape: packed.Shape) -> packed.Shape:
        return values_shape


@packed.serializable
class ListMean(_PerList):
    """Gives each candidate the mean features of its impression."""

    def call(self, values: Tensor, lists: Tensor, candidates: Tensor) -> Tensor:
        segments, count = self.segments(lists, candidates)
        sizes = packed.segment_sum(ops.ones_like(values[..., :1]), segments, count)
        return packed.gather(packed.segment_sum(values, segments, count) / ops.maximum(sizes, 1), segments)


@packed.serializable
class ListLogSoftmax(_PerList):
    """Turns logits into the log probability that each candidate is its impression's click."""

    def call(self, values: Tensor, lists: Tensor, candidates: Tensor) -> Tensor:
        return packed.segment_log_softmax(values, *self.segments(lists, candidates))


@packed.serializable
class ListCrossentropy(keras.losses.Loss):
    """The cross-entropy of labels and log probabilities, row by row."""

    def call(self, labels: Tensor, log_probabilities: Tensor) -> Tensor:
        return -ops.sum(labels * log_probabilities, axis=-1)
