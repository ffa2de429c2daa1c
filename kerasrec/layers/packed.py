"""Operations on packs. The first axis of every tensor counts packs, and an index points into its own pack.

Sequences of different lengths lie end to end in *lanes*, described by a dict of three integer tensors:

- `items`, `(packs, lanes, steps)`: the row of a table of distinct words or articles that stands at each place;
- `segments`, `(packs, lanes, steps)`: the sequence that each place belongs to, or -1 for padding;
- `spans`, `(packs, sequences, 2)`: each sequence's first place, counted across lanes, and its length.

A padded batch is the case of one lane and one sequence per pack, which is how the public layers accept one.
"""

from collections.abc import Callable

import keras
from keras import ops

from kerasrec import backend
from kerasrec.backend import Tensor

Lanes = dict[str, Tensor]
Shape = tuple[int | None, ...]

IMPOSSIBLE = -1e9
"""The logit of padding. Finite, so that a row of nothing but padding stays finite too."""

serializable = keras.saving.register_keras_serializable("kerasrec")


def _across_packs(indices: Tensor, rows: int) -> Tensor:
    """Indices into the rows of all packs joined."""
    offsets = ops.arange(ops.shape(indices)[0], dtype="int32") * rows
    return indices + ops.reshape(offsets, (-1,) + (1,) * (len(indices.shape) - 1))


def joined(table: Tensor, indices: Tensor) -> tuple[Tensor, Tensor]:
    """The rows of all packs as one table, and the indices into that. Padding points at its pack's first row."""
    rows = ops.reshape(table, (-1, *ops.shape(table)[2:]))
    return rows, _across_packs(ops.maximum(indices, 0), ops.shape(table)[1])


def gather(table: Tensor, indices: Tensor) -> Tensor:
    """Rows of `table`, `(packs, rows, ...)`, in the shape of `indices`."""
    return backend.take(*joined(table, indices))


def flatten(places: Tensor) -> Tensor:
    """`(packs, lanes, steps, ...)` to `(packs, places, ...)`."""
    packs, lanes, steps, *rest = ops.shape(places)
    return ops.reshape(places, (packs, lanes * steps, *rest))


def _reduce(reducer: Callable[..., Tensor], values: Tensor, segments: Tensor, count: int) -> Tensor:
    rest = ops.shape(values)[len(segments.shape) :]
    packs = ops.shape(values)[0]
    slots = ops.reshape(_across_packs(segments + 1, count + 1), (-1,))  # padding falls into a slot of its own
    reduced = reducer(ops.reshape(values, (-1, *rest)), slots, packs * (count + 1))
    return ops.reshape(reduced, (packs, count + 1, *rest))[:, 1:]


def segment_sum(values: Tensor, segments: Tensor, count: int) -> Tensor:
    """`(packs, count, ...)`: the sum of each segment's values, added up in single precision."""
    return ops.cast(_reduce(backend.segment_sum, ops.cast(values, "float32"), segments, count), values.dtype)


def segment_max(values: Tensor, segments: Tensor, count: int) -> Tensor:
    """`(packs, count, ...)`: the largest of each segment's values, or `IMPOSSIBLE` for an empty segment."""
    return ops.maximum(_reduce(ops.segment_max, values, segments, count), IMPOSSIBLE)


def segment_log_softmax(logits: Tensor, segments: Tensor, count: int) -> Tensor:
    """The log softmax within each segment, in single precision. Padding gets about `IMPOSSIBLE`."""
    logits = ops.cast(logits, "float32")
    peaks = segment_max(ops.stop_gradient(logits), segments, count)
    shifted = ops.where(segments >= 0, logits - gather(peaks, segments), IMPOSSIBLE)
    totals = ops.maximum(segment_sum(ops.exp(shifted), segments, count), 0.5)  # below 1 only for an empty segment
    return shifted - gather(ops.log(totals), segments)


def softmax_pool(states: Tensor, logits: Tensor, segments: Tensor, count: int) -> Tensor:
    """Each segment's states, weighted by the softmax of their logits. An empty segment gives zeros."""
    weights = ops.cast(ops.exp(segment_log_softmax(logits, segments, count)), states.dtype)
    return segment_sum(scale(states, weights), segments, count)


def masked_softmax(logits: Tensor, mask: Tensor) -> Tensor:
    """The softmax over the last axis where `mask` holds, and zero elsewhere."""
    masked = ops.where(mask, ops.cast(logits, "float32"), IMPOSSIBLE)
    weights = 0 * masked + 1 if masked.shape[-1] == 1 else ops.softmax(masked)  # Keras warns of a single choice
    return ops.cast(ops.where(mask, weights, 0.0), logits.dtype)


def sequence_count(lanes: Lanes) -> int:
    return ops.shape(lanes["spans"])[1]


def padded_places(spans: Tensor, steps: int) -> Tensor:
    """`(..., steps)`: the places of each sequence in order, then -1."""
    offsets = ops.arange(steps, dtype="int32")
    return ops.where(offsets < spans[..., 1:], spans[..., :1] + offsets, -1)


def shifted(values: Tensor, by: int) -> Tensor:
    """At each place of `(packs, lanes, steps)` integers, the value `by` steps later, or -1 past the lane's end."""
    reach = abs(by)
    padded = ops.pad(values, ((0, 0), (0, 0), (reach, reach)), constant_values=-1)
    return padded[:, :, reach + by : reach + by + ops.shape(values)[2]]


def one_lane(padded: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
    """The states and segments of `(batch, steps, width)` seen as packs of one sequence."""
    if len(padded.shape) != 3:
        raise ValueError(f"Expected a tensor of shape (batch, steps, width), but got {tuple(padded.shape)}.")
    real = ops.ones_like(padded[..., 0], dtype="int32") if mask is None else ops.cast(ops.cast(mask, "bool"), "int32")
    return padded[:, None], real[:, None] - 1


def linear(inputs: Tensor, kernel: Tensor) -> Tensor:
    """`inputs @ kernel` along the last axis."""
    rows = ops.matmul(_matrix(inputs), kernel)
    return ops.reshape(rows, (*ops.shape(inputs)[:-1], kernel.shape[-1]))


def dot(left: Tensor, right: Tensor) -> Tensor:
    """The dot products along the last axis of two tensors of one shape."""
    return linear(left * right, ops.ones((left.shape[-1], 1), left.dtype))[..., 0]


def scale(vectors: Tensor, factors: Tensor) -> Tensor:
    """Each vector times its factor."""
    return ops.reshape(_matrix(vectors) * ops.reshape(factors, (-1, 1)), ops.shape(vectors))


def unit(vectors: Tensor) -> Tensor:
    """Each vector at unit length. Zero stays zero."""
    return scale(vectors, ops.rsqrt(dot(vectors, vectors) + 1e-8))


def _matrix(vectors: Tensor) -> Tensor:
    """Why `dot`, `scale` and `linear` exist: on a CPU, XLA sums products ten times faster over two axes than four."""
    return ops.reshape(vectors, (-1, vectors.shape[-1]))


def first_mask(mask: Tensor | None) -> Tensor | None:
    """The mask of a layer's first input. Keras passes a list with one mask per input, and a caller may pass one."""
    return mask[0] if isinstance(mask, list | tuple) else mask
