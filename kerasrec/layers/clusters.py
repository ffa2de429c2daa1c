"""Groups the steps of a history by an id, such as the category's."""

from keras import ops

from kerasrec.backend import Tensor


def membership(ids: Tensor, real: Tensor, count: int | None) -> Tensor:
    """`(batch, clusters, steps)`: whether a step is in a cluster. A `count` above all ids bounds the cost."""
    ids, steps = ops.cast(ids, "int32"), ids.shape[1]
    if count is None or (steps is not None and count > steps):  # a cluster takes the number of its first real step
        alike = ops.logical_and(ops.equal(ids[:, :, None], ids[:, None]), real[:, None])
        ids, count = ops.cast(ops.argmax(ops.cast(alike, "int32"), axis=-1), "int32"), ops.shape(ids)[1]
    return ops.logical_and(ops.equal(ids[:, None], ops.arange(count, dtype="int32")[:, None]), real[:, None])
