"""The click predictor."""

from typing import Any

import keras
from keras import ops

from kerasrec.backend import Tensor
from kerasrec.layers import packed


@packed.serializable
class DotScores(keras.layers.Layer):
    """The dot product of each candidate with its user vector, in single precision: `(packs, rows, slots)`.

    `users` holds a vector per history, or one per candidate. An empty slot scores `IMPOSSIBLE`, so it is no negative.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})

    def call(self, users: Tensor, news: Tensor, lists: dict[str, Tensor]) -> Tensor:
        candidates = packed.gather(news, lists["candidates"])
        if len(users.shape) == 3:
            scores = ops.einsum("prd,prsd->prs", packed.gather(users, lists["readers"]), candidates)
        else:
            scores = packed.dot(users, candidates)
        return ops.where(lists["candidates"] >= 0, scores, packed.IMPOSSIBLE)

    def compute_output_shape(self, news_shape: packed.Shape) -> packed.Shape:
        return (news_shape[0], None, None)
