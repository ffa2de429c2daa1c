"""What all the strategies share.

The caller's model stays an ordinary one on one device, where it is validated and saved. Only the training steps run on
a distributed *twin*, whose state is copied from the model before each epoch and back after it.
"""

import atexit
import os
import re
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from types import TracebackType
from typing import Any, Self

import keras
import numpy as np

from kerasrec.errors import KerasrecError
from kerasrec.monitoring import arranged

Logs = dict[str, float] | None

_BROKEN_LINK = re.compile(r"gloo|nccl|connection (closed|reset)|coordination service", re.IGNORECASE)


def training_state(model: keras.Model) -> list[keras.Variable]:
    """All that a step changes: the weights, the layers' random state, and the optimizer's variables."""
    if not model.optimizer.built:
        model.optimizer.build(model.trainable_variables)
    return [*model.variables, *model.optimizer.variables]


def values(variables: Sequence[keras.Variable]) -> list[np.ndarray]:
    return [keras.ops.convert_to_numpy(variable) for variable in variables]


def assign(variables: Sequence[keras.Variable], arrays: Sequence[np.ndarray]) -> None:
    for variable, array in zip(variables, arrays, strict=True):
        variable.assign(array)


class Replicas:
    """The devices that train a model together. This class itself is the case of one device.

    Leaving a `with` block parts from the other processes, so that each can go on alone.

    Attributes:
        count: The number of devices, over all processes.
        processes: The number of processes.
        process_id: This process's number.
    """

    count = processes = 1
    process_id = 0
    _relay: _Relay | None = None

    @property
    def is_chief(self) -> bool:
        """Whether this is the one process that should write files."""
        return self.process_id == 0

    def streams(self, packs: int) -> range:
        """Which of a step's packs this process builds."""
        if packs % self.count:
            raise KerasrecError(f"packs must be a multiple of the {self.count} devices, but is {packs}.")
        share = packs // self.processes
        return range(self.process_id * share, (self.process_id + 1) * share)

    def fit(
        self, model: keras.Model, dataset: Any, *, callbacks: Sequence[keras.callbacks.Callback] = (), **options: Any
    ) -> keras.callbacks.History:
        """`model.fit` on all the devices, starting from the chief's weights. Callbacks see `model` itself."""
        options |= {} if self.is_chief else {"verbose": 0}
        if self.count == 1:
            return model.fit(dataset, callbacks=list(callbacks), **options)
        self.share_weights(model)
        training_state(model)  # built outside the scope, so that it stays on one device
        with self._scope():
            twin = self._twin(model)
        self._relay = _Relay(self, model, callbacks)
        try:
            self._fit(twin, dataset, callbacks=[self._relay], **{"shuffle": False, **options})
        finally:
            self._relay = None
        return model.history

    def refresh(self) -> None:
        """Brings the model up to date in the middle of an epoch, for a callback that saves it there."""
        if self._relay:
            self._relay.pull()

    def share_weights(self, model: keras.Model) -> None:
        """Gives every process the chief's weights."""
        if self.processes > 1:
            model.set_weights(self.from_chief(model.get_weights()))

    def from_chief(self, arrays: list[np.ndarray]) -> list[np.ndarray]:
        """The chief's `arrays`. Every process must call it."""
        return arrays

    def largest(self, number: int) -> int:
        """The largest of the processes' numbers. Every process must call it."""
        return number

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        if self.processes == 1:
            return
        if error is None or isinstance(error, Stopped):
            self._part()
            return
        atexit.register(_exit_now)  # an orderly exit would wait minutes for processes that are waiting for this one
        if not isinstance(error, KerasrecError) and _BROKEN_LINK.search(str(error)):
            raise KerasrecError(
                f"Process {self.process_id} lost contact with another process, so the job stopped. "
                "The same commands continue it from its last checkpoint."
            ) from error

    def _scope(self) -> AbstractContextManager[Any]:
        """Variables that are made in it are replicated."""
        return nullcontext()

    def _twin(self, model: keras.Model) -> keras.Model:
        """A compiled copy whose step is that of one device on all the replicas' packs."""
        raise NotImplementedError

    def _fit(self, twin: keras.Model, dataset: Any, **options: Any) -> None:
        twin.fit(dataset, **options)

    def _part(self) -> None:
        """Ends the connection between the processes."""


class Stopped(SystemExit):
    """All processes have agreed to stop, after a signal to one of them."""

    def __init__(self, signal: int) -> None:
        super().__init__(128 + signal)
        self.signal = signal


def _exit_now() -> None:
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(1)


class _Relay(keras.callbacks.Callback):
    """Passes the events of the twin's `fit` to callbacks that hold the caller's model."""

    def __init__(self, replicas: Replicas, model: keras.Model, callbacks: Sequence[keras.callbacks.Callback]) -> None:
        super().__init__()
        self._replicas, self._local = replicas, model
        self._callbacks = keras.callbacks.CallbackList(arranged(callbacks), add_history=True, model=model)

    def pull(self) -> None:
        assign(training_state(self._local), values(training_state(self.model)))

    def on_train_begin(self, logs: Logs = None) -> None:
        self._local.stop_training = False
        self._callbacks.set_params(self.params)
        self._pass("on_train_begin", logs)

    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None:
        self._pass("on_epoch_begin", epoch, logs)
        assign(training_state(self.model), values(training_state(self._local)))

    def on_train_batch_begin(self, batch: int, logs: Logs = None) -> None:
        self._pass("on_train_batch_begin", batch, logs)

    def on_train_batch_end(self, batch: int, logs: Logs = None) -> None:
        self._pass("on_train_batch_end", batch, logs)
        self._stop_together()

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        self.pull()
        self._pass("on_epoch_end", epoch, logs)
        self._stop_together()

    def on_train_end(self, logs: Logs = None) -> None:
        self._pass("on_train_end", logs)

    def _pass(self, event: str, *arguments: Any) -> None:
        scope = keras.distribution.distribution()
        keras.distribution.set_distribution(None)  # so that a callback computes on this process's device alone
        try:
            getattr(self._callbacks, event)(*arguments)
        finally:
            keras.distribution.set_distribution(scope)

    def _stop_together(self) -> None:
        if self._replicas.largest(self._local.stop_training):
            self._local.stop_training = self.model.stop_training = True
