"""Multi-head self-attention."""

from functools import partial
from typing import Any

from keras import ops

from kerasrec.backend import Tensor
from kerasrec.layers.functions import Shape, linear, masked_softmax, serializable
from kerasrec.layers.sequences import SequenceLayer, Sequences


@serializable
class SelfAttention(SequenceLayer):
    """Scaled dot-product self-attention with its heads joined and no output projection, as in NRMS.

    Args:
        heads: The number of heads.
        head_dim: The width of each.
        width: Keep only this many of the `heads * head_dim` outputs.

    >>> [output.shape for output in SelfAttention(4, 8)(keras.Input((30, 16)), return_attention_scores=True)]
    [(None, 30, 32), (None, 4, 30, 30)]
    """

    def __init__(self, heads: int, head_dim: int, width: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.heads, self.head_dim, self.width = heads, head_dim, width or heads * head_dim

    def build(self, inputs_shape: Shape) -> None:
        shape = (self.shapes(inputs_shape)[0][-1], self.heads * self.head_dim)
        self.kernels = [self.add_weight(shape, name=name) for name in ("query", "key", "value")]

    def apply(self, sequences: Sequences, *_: Tensor, training: bool) -> tuple[Sequences, Tensor]:
        parts = [sequences.map(partial(linear, kernel=kernel)).values for kernel in self.kernels]
        steps = ops.shape(parts[0])[:2]
        query, key, value = (ops.reshape(part, (*steps, self.heads, self.head_dim)) for part in parts)
        logits = ops.einsum("bqhd,bkhd->bhqk", query * self.head_dim**-0.5, key)
        weights = masked_softmax(logits, sequences.together()[:, None])
        mixed = ops.reshape(ops.einsum("bhqk,bkhd->bqhd", weights, value), (*steps, self.heads * self.head_dim))
        return sequences.like(mixed[..., : self.width]), weights

    def output_width(self, width: Any) -> int:
        return self.width

    def attention_shape(self, shape: Shape) -> Shape:
        return (*shape[:-2], self.heads, shape[-2], shape[-2])
