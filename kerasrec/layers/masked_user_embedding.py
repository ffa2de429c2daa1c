"""A reader's long-term interest."""

from typing import Any

import keras
from keras import ops

from kerasrec.backend import Tensor
from kerasrec.layers.functions import Shape, linear, serializable
from kerasrec.layers.lookup import rows_of

FULL_TABLE_LIMIT = 30_000_000
LOW_RANK = 16


def fitting_rank(rows: int, width: int) -> int:
    """0 for a full table, unless that is so large that updating it would dominate a step."""
    return LOW_RANK if rows * width > FULL_TABLE_LIMIT else 0


@serializable
class MaskedUserEmbedding(keras.layers.Layer):
    """A vector per user that training hides at random, so that the model also learns to serve unknown users.

    In training each *whole* vector is zeroed with probability `mask_rate`, and the others are not rescaled. Id 0, and
    any id outside the table, is an unknown user and always gives zeros. Vectors start at zero.

    Args:
        input_dim: The number of rows: one more than the number of known users.
        output_dim: The width of a vector.
        mask_rate: The probability of hiding a vector in training.
        rank: If set, a user has a row of this width and one shared matrix widens it. Keras optimizers touch every row
            at every step, so this keeps a step cheap with hundreds of thousands of users.
        seed: Seeds the masking.

    Call arguments:
        inputs: Integer ids of any shape. The output has one more axis, of size `output_dim`.

    Example:

    >>> users = keras.Input((), dtype="int32")
    >>> MaskedUserEmbedding(1000, 16)(users).shape
    (None, 16)

    Reference: An et al., "Neural News Recommendation with Long- and Short-term User Representations", ACL 2019.
    """

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        mask_rate: float = 0.5,
        rank: int | None = None,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{"autocast": False, **kwargs})
        if not 0 <= mask_rate <= 1:
            raise ValueError(f"`mask_rate` must lie between 0 and 1, but is {mask_rate}.")
        self.input_dim, self.output_dim, self.mask_rate = input_dim, output_dim, mask_rate
        self.rank, self.seed = rank, seed
        self.seed_generator = keras.random.SeedGenerator(seed)
        self.supports_masking = True

    def build(self, inputs_shape: Shape) -> None:
        shape = (self.input_dim, self.rank or self.output_dim)
        self.embeddings = self.add_weight(shape, "zeros", name="embeddings", autocast=False)
        if self.rank:
            self.kernel = self.add_weight((self.rank, self.output_dim), "orthogonal", name="kernel")

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        shown = ops.logical_and(inputs > 0, inputs < self.input_dim)
        if training and self.mask_rate:
            draws = keras.random.uniform(ops.shape(inputs), dtype="float32", seed=self.seed_generator)
            shown = ops.logical_and(shown, draws >= self.mask_rate)
        vectors = ops.cast(ops.where(shown[..., None], rows_of(self.embeddings, inputs), 0), self.compute_dtype)
        return linear(vectors, self.kernel) if self.rank else vectors

    def compute_output_shape(self, inputs_shape: Shape) -> Shape:
        return (*inputs_shape, self.output_dim)

    def get_config(self) -> dict[str, Any]:
        names = ("input_dim", "output_dim", "mask_rate", "rank", "seed")
        return {**super().get_config(), **{name: getattr(self, name) for name in names}}
