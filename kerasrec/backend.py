"""Everything that differs between JAX, TensorFlow and torch. Importing this module imports none of them."""

import ctypes
import importlib.util
import os
import platform
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from kerasrec.cache import cache_dir
from kerasrec.errors import KerasrecError

Tensor = Any
"""A tensor of the backend, or a symbolic `KerasTensor`."""

BACKENDS = ("jax", "tensorflow", "torch")
"""Fastest first."""


def select(name: str | None = None) -> str:
    """Chooses the backend before Keras is imported: `name`, else `KERAS_BACKEND`, else the fastest one installed."""
    installed = [backend for backend in BACKENDS if importlib.util.find_spec(backend)]
    name = name or os.environ.get("KERAS_BACKEND") or (installed or BACKENDS)[0]
    if name not in BACKENDS:
        raise KerasrecError(f"Unknown backend {name!r}. Choose one of {', '.join(BACKENDS)}.")
    if name not in installed:
        raise KerasrecError(f"The {name} backend is not installed. Install it with: pip install {name}")
    os.environ["KERAS_BACKEND"] = name
    return name


@contextmanager
def redirected(descriptor: int, target: int) -> Iterator[None]:
    """Sends what is written to one file descriptor to another, which also catches what a framework writes from C++."""
    sys.stderr.flush()
    original = os.dup(descriptor)
    try:
        os.dup2(target, descriptor)
        yield
    finally:
        os.dup2(original, descriptor)
        os.close(original)


def import_quietly(module: str) -> ModuleType:
    """Imports a module without the lines that TensorFlow writes to standard error as it loads."""
    with Path(os.devnull).open("w") as nowhere, redirected(2, nowhere.fileno()):
        return importlib.import_module(module)


def current() -> str:
    import keras

    return keras.backend.backend()


@cache
def prepare() -> None:
    """Sets the process up for fast steps on a CPU. The commands do this, and nothing else may.

    glibc hands every large block back to the kernel, so each step would spend a third of its time faulting its working
    memory in again. It can be told to keep such blocks, but only those of the main thread.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        for option, value in (mmap_max, 0), (trim_threshold, -1):  # -1 is never
            ctypes.CDLL(None).mallopt(option, value)
    if current() == "jax":
        import jax

        jax.config.update("jax_cpu_enable_async_dispatch", False)


def reuse_compiled_code() -> None:
    """Keeps compiled steps on disk for later runs, where the backend can."""
    if current() == "jax":
        import jax

        if not jax.config.jax_compilation_cache_dir:
            jax.config.update("jax_compilation_cache_dir", str(cache_dir("jax")))
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def random_state() -> list[np.ndarray]:
    """The random state that a model's variables leave out: on torch, `Dropout` draws from torch's own generators."""
    if current() != "torch":
        return []
    import torch

    states = [torch.get_rng_state(), *([torch.cuda.get_rng_state()] if torch.cuda.is_available() else [])]
    return [state.numpy() for state in states]


def set_random_state(states: Sequence[np.ndarray]) -> None:
    if states:
        import torch

        torch.set_rng_state(torch.tensor(states[0]))
        if states[1:] and torch.cuda.is_available():
            torch.cuda.set_rng_state(torch.tensor(states[1]))


def scan(step: Callable[..., tuple[Tensor, ...]], states: Sequence[Tensor], inputs: Sequence[Tensor]) -> list[Tensor]:
    """Runs `states = step(*states, *inputs_at_t)` along the first axis, and returns every step's states."""
    from keras import ops

    if current() == "torch":
        # Keras's loop indexes the inputs, and the gradient of each index fills a tensor as large as all of them.
        outputs = []
        for now in zip(*(tensor.unbind() for tensor in inputs), strict=True):
            states = step(*states, *now)
            outputs.append(states)
        return [ops.stack(list(series)) for series in zip(*outputs, strict=True)]

    if current() == "tensorflow":
        import tensorflow as tf

        # Keras's loop fails here when the number of steps is not static.
        return list(tf.scan(lambda before, now: tuple(step(*before, *now)), tuple(inputs), tuple(states)))

    def body(before: Sequence[Tensor], now: Sequence[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        after = list(step(*before, *now))
        return after, after

    return ops.scan(body, list(states), list(inputs))[1]


def take(table: Tensor, rows: Tensor) -> Tensor:
    """`keras.ops.take(table, rows, axis=0)` for rows that are known to exist."""
    from keras import ops

    if current() == "jax":
        return table.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)
    if current() == "torch":  # Keras first tries a model on inputs that are all ones, and a table may have one row
        rows = rows.clamp(max=table.shape[0] - 1)
    return ops.take(table, rows, axis=0)


def segment_sum(rows: Tensor, segments: Tensor, count: int) -> Tensor:
    """`keras.ops.segment_sum`, which on torch would build an index as large as `rows`."""
    from keras import ops

    if current() == "torch":
        return rows.new_zeros((count, *rows.shape[1:])).index_add(0, segments.long(), rows)
    return ops.segment_sum(rows, segments, count)


def arrived(batch: Any) -> Any:
    """The batch, once JAX has copied it. A CPU step that must wait for it runs on another thread: see `prepare`."""
    if current() == "jax":
        import jax

        if jax.default_backend() == "cpu" and jax.device_count() == 1:
            return jax.block_until_ready(jax.device_put(batch))
    return batch


def fed_on_arrival(train_function: Callable[..., Any]) -> Callable[..., Any]:
    """Keras's train function, given only batches that have `arrived`."""
    if current() != "jax":
        return train_function
    return lambda state, batches: train_function(state, map(arrived, batches))


def predict(model: Any, inputs: dict[str, np.ndarray]) -> Any:
    """A model's output for one batch, compiled where the backend compiles."""
    context: AbstractContextManager[Any] = nullcontext()
    if current() == "torch":
        import torch

        context = torch.no_grad()
    with context:
        return model.predict_on_batch(arrived(inputs))
