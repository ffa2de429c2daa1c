"""Small operations that the layers share."""

import keras
from keras import ops

from kerasrec.backend import Tensor

Shape = tuple[int | None, ...]

IMPOSSIBLE = -1e9
"""The logit of padding. Finite, so that a row of nothing but padding stays finite too."""

serializable = keras.saving.register_keras_serializable("kerasrec")


def masked_softmax(logits: Tensor, mask: Tensor) -> Tensor:
    """The softmax over the last axis where `mask` holds, and zero elsewhere."""
    masked = ops.where(mask, ops.cast(logits, "float32"), IMPOSSIBLE)
    weights = 0 * masked + 1 if masked.shape[-1] == 1 else ops.softmax(masked)  # Keras warns of a single choice
    return ops.cast(ops.where(mask, weights, 0.0), logits.dtype)


def linear(inputs: Tensor, kernel: Tensor) -> Tensor:
    """`inputs @ kernel` along the last axis."""
    return ops.reshape(ops.matmul(matrix(inputs), kernel), (*ops.shape(inputs)[:-1], kernel.shape[-1]))


def dot(left: Tensor, right: Tensor) -> Tensor:
    """The dot products along the last axis."""
    return linear(left * right, ops.ones((left.shape[-1], 1), left.dtype))[..., 0]


def scale(vectors: Tensor, factors: Tensor) -> Tensor:
    """Each vector times its factor."""
    return ops.reshape(matrix(vectors) * ops.reshape(factors, (-1, 1)), ops.shape(vectors))


def unit(vectors: Tensor) -> Tensor:
    """Each vector at unit length. Zero stays zero."""
    return scale(vectors, ops.rsqrt(dot(vectors, vectors) + 1e-8))


def matrix(vectors: Tensor) -> Tensor:
    """Why `dot`, `scale` and `linear` exist: on a CPU, XLA sums products ten times faster over two axes than four."""
    return ops.reshape(vectors, (-1, vectors.shape[-1]))


def real_steps(sequences: Tensor, mask: Tensor | None) -> Tensor:
    """The mask of a layer's first input, or all true. Keras passes a list with a mask per input."""
    mask = mask[0] if isinstance(mask, list | tuple) else mask
    return ops.cast(ops.ones_like(sequences[..., 0]) if mask is None else mask, "bool")


def where_real(mask: Tensor, values: Tensor, fill: Tensor = 0) -> Tensor:
    """`values` where `mask`, which covers their leading axes, holds."""
    return ops.where(mask[(..., *[None] * (len(values.shape) - len(mask.shape)))], values, fill)
