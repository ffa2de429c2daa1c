"""Attention over a fixed set of vectors."""

from collections.abc import Sequence

from keras import ops

from kerasrec.backend import Tensor
from kerasrec.layers import packed
from kerasrec.layers.additive_attention import AdditiveAttention


@packed.serializable
class ViewAttention(AdditiveAttention):
    """Pools a list of `(packs, articles, width)` tensors into one."""

    def build(self, inputs_shape: Sequence[packed.Shape]) -> None:  # type: ignore[override]
        super().build(inputs_shape[0])

    def call(self, inputs: Sequence[Tensor]) -> Tensor:  # type: ignore[override]
        views = ops.stack(inputs, axis=2)
        return ops.sum(views * ops.softmax(self.logits(views))[..., None], axis=2)

    def compute_output_shape(self, inputs_shape: Sequence[packed.Shape]) -> packed.Shape:  # type: ignore[override]
        return inputs_shape[0]
