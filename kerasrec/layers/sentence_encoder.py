"""A keras-nlp backbone as a sentence encoder."""

from typing import Any, Self

import keras
from keras import ops

from kerasrec.backend import Tensor
from kerasrec.layers.functions import Shape, serializable, unit
from kerasrec.text import pretrained
from kerasrec.text.usage import POOLINGS


@serializable
class SentenceEncoder(keras.layers.Layer):
    """A backbone's states over the real tokens of `(batch, steps)` ids, pooled into a vector of unit length.

    Args:
        backbone: A keras-nlp backbone. The padding comes after the real tokens.
        pooling: `mean`, `max`, the first token (`cls`) or the last (`lasttoken`).
        head: Applied to the pooled vector.
    """

    def __init__(
        self, backbone: keras.Model, pooling: str = "mean", head: keras.Model | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        if pooling not in POOLINGS:
            raise ValueError(f"pooling must be one of {', '.join(POOLINGS)}, but is {pooling!r}.")
        self.backbone, self.pooling, self.head = backbone, pooling, head

    def build(self, ids_shape: Shape) -> None:
        """The backbone comes built."""

    def call(self, ids: Tensor, real: Tensor, training: bool = False) -> Tensor:
        return self.vectors(self.backbone(self.backbone_inputs(ids, real), training=training), real)

    def backbone_inputs(self, ids: Tensor, real: Tensor) -> dict[str, Tensor]:
        offered = {"token_ids": ids, "padding_mask": ops.cast(real, "int32"), "segment_ids": ops.zeros_like(ids)}
        return {name: offered[name] for name in self.backbone.input}

    def vectors(self, states: Tensor, real: Tensor) -> Tensor:
        pooled = self._pool(states, real)
        return unit(pooled if self.head is None else self.head(pooled))

    def _pool(self, states: Tensor, real: Tensor) -> Tensor:
        if self.pooling == "max":
            return ops.max(ops.where(real[..., None], states, -1e4), axis=1)
        if self.pooling != "mean":
            places = ops.cumsum(ops.cast(real, "int32"), axis=1)
            real = ops.logical_and(real, ops.equal(places, 1 if self.pooling == "cls" else places[:, -1:]))
        count = ops.sum(ops.cast(real, states.dtype), axis=1, keepdims=True)
        return ops.sum(ops.where(real[..., None], states, 0), axis=1) / ops.maximum(count, 1)

    def compute_output_shape(self, ids_shape: Shape) -> Shape:
        return (ids_shape[0], (self.backbone if self.head is None else self.head).outputs[0].shape[-1])

    def get_config(self) -> dict[str, Any]:
        parts = {name: keras.saving.serialize_keras_object(getattr(self, name)) for name in ("backbone", "head")}
        return {**super().get_config(), "pooling": self.pooling, **parts}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        pretrained.keras_nlp()
        parts = {name: keras.saving.deserialize_keras_object(config.get(name)) for name in ("backbone", "head")}
        return cls(**{**config, **parts})
