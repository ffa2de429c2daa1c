"""A keras-nlp backbone as a sentence encoder."""

from typing import Any, Self

import keras
from keras import ops

from kerasrec.backend import Tensor
from kerasrec.layers import packed
from kerasrec.text import pretrained


@packed.serializable
class SentenceEncoder(keras.layers.Layer):
    """The mean of a backbone's states over the real tokens of `(batch, steps)` ids, at unit length."""

    def __init__(self, backbone: keras.Model, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.backbone = backbone

    def build(self, ids_shape: packed.Shape) -> None:
        """The backbone comes built."""

    def call(self, ids: Tensor, real: Tensor, training: bool = False) -> Tensor:
        offered = {"token_ids": ids, "padding_mask": ops.cast(real, "int32"), "segment_ids": ops.zeros_like(ids)}
        states = self.backbone({name: offered[name] for name in self.backbone.input}, training=training)
        return packed.unit(ops.sum(ops.where(real[..., None], states, 0), axis=1))

    def compute_output_shape(self, ids_shape: packed.Shape) -> packed.Shape:
        return (ids_shape[0], self.backbone.output.shape[-1])

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "backbone": keras.saving.serialize_keras_object(self.backbone)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        pretrained.keras_nlp()
        return cls(**{**config, "backbone": keras.saving.deserialize_keras_object(config["backbone"])})
