"""A part of a model, made ready to learn given outputs."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import keras

_LEARNING_RATE = 2e-3


@contextmanager
def as_student(encoder: keras.Model, steps: int, loss: Any) -> Iterator[keras.Model]:
    """A model with the encoder's weights, compiled for `steps` steps. A frozen encoder is thawed for the block."""
    rate = keras.optimizers.schedules.CosineDecay(0.0, steps, warmup_target=_LEARNING_RATE, warmup_steps=steps // 20)
    trainable, encoder.trainable = encoder.trainable, True
    try:
        student = keras.Model(encoder.input, encoder.output)
        student.compile(keras.optimizers.Adam(rate), loss)
        yield student
    finally:
        encoder.trainable = trainable
