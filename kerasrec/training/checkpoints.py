"""Saves a run as it goes, and before a signal ends it."""

import logging
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from types import FrameType

import keras

from kerasrec.distribution.replicas import Replicas, Stopped, training_state, values
from kerasrec.training.state import RunState

log = logging.getLogger("kerasrec")


class Checkpoints(keras.callbacks.Callback):
    """Writes `state` and the model's state to `path` after each epoch, every `minutes`, and when told to stop.

    It comes last among the callbacks, so that the others have brought `state` up to date.
    """

    def __init__(self, path: Path, state: RunState, replicas: Replicas, minutes: float) -> None:
        super().__init__()
        self._path, self._state, self._replicas, self._seconds = path, state, replicas, 60 * minutes
        self._saved, self._signal = time.monotonic(), 0

    def save(self) -> None:
        if self._replicas.is_chief:
            replace(self._state, variables=values(training_state(self.model))).save(self._path)
        self._saved = time.monotonic()

    @contextmanager
    def catching_signals(self) -> Iterator[None]:
        """Puts Ctrl-C and SIGTERM off until the step has ended and been saved. A second Ctrl-C is not put off."""

        def note(number: int, frame: FrameType | None) -> None:
            if self._signal and number == signal.SIGINT:
                raise KeyboardInterrupt
            self._signal = number

        caught = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
        handlers = {number: signal.signal(number, note) for number in caught}
        try:
            yield
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler or signal.SIG_DFL)
        self._stop_for(self._replicas.largest(self._signal))  # one that came during the last save

    def on_train_batch_end(self, batch: int, logs: dict[str, float]) -> None:
        if batch + 1 == self.params["steps"] or self._state.diverged:
            return  # the epoch ends here, and is saved once it has been validated
        received = self._replicas.largest(self._signal)
        if self._replicas.is_chief and (received or time.monotonic() - self._saved >= self._seconds):
            self._replicas.refresh()
            self.save()
        self._stop_for(received)

    def on_epoch_end(self, epoch: int, logs: dict[str, float]) -> None:
        self.save()
        self._stop_for(self._replicas.largest(self._signal))

    def _stop_for(self, received: int) -> None:
        if received:
            self._replicas.largest(0)  # a launcher ends the chief once another process exits, so wait for its save
            log.info(f"Stopped by {signal.Signals(received).name}, and saved. The same command continues the run.")
            raise Stopped(received)
