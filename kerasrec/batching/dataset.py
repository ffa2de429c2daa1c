"""The one module that imports TensorFlow: NumPy steps as a `tf.data.Dataset`."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from functools import partial

import tensorflow as tf

from kerasrec import backend
from kerasrec.batching.epochs import Epochs, Step

_AHEAD = 4  # steps built while the model trains

if backend.current() != "tensorflow":
    with contextlib.suppress(RuntimeError):  # the program has already used TensorFlow, and keeps its own choice
        tf.config.set_visible_devices([], "GPU")


def as_dataset(epochs: Epochs, seed: int, streams: Sequence[int] | None = None) -> tf.data.Dataset:
    """One epoch, which is drawn afresh each time that the dataset is iterated."""

    def epoch(epoch_seed: tf.Tensor) -> tf.data.Dataset:
        return tf.data.Dataset.from_generator(steps, output_signature=signature, args=(epoch_seed,))

    signature, steps = _signature(epochs, streams), partial(epochs.epoch, streams=streams)
    seeds = tf.data.Dataset.random(seed + 1, rerandomize_each_iteration=True).take(1)  # 0 would mean "no seed"
    return seeds.flat_map(epoch).apply(tf.data.experimental.assert_cardinality(epochs.steps)).prefetch(_AHEAD)


def as_stream(epochs: Epochs, seed: int, start: int = 0, streams: Sequence[int] | None = None) -> tf.data.Dataset:
    """Epoch after epoch without end, from step `start` on.

    A step depends on `seed` and its number alone, however often Keras starts over.
    """
    first, done = divmod(start, epochs.steps)

    def steps() -> Iterator[Step]:
        for number in itertools.count(first):
            yield from itertools.islice(epochs.epoch((seed, number), streams), done if number == first else 0, None)

    return tf.data.Dataset.from_generator(steps, output_signature=_signature(epochs, streams)).prefetch(_AHEAD)


def _signature(epochs: Epochs, streams: Sequence[int] | None) -> tuple:
    return tf.nest.map_structure(lambda array: tf.TensorSpec(array.shape, array.dtype), epochs.example(streams))
