"""The callbacks that follow a run's progress."""

import logging
import math
import time

import keras

from kerasrec import backend
from kerasrec.models.encoding import progress_bar
from kerasrec.training.state import RunState

log = logging.getLogger("kerasrec")


class KeepPlace(keras.callbacks.Callback):
    """Keeps the run's place and history in `state`, and picks them up where `fit` starts in the middle of a run."""

    def __init__(self, state: RunState) -> None:
        super().__init__()
        self.state = state

    def on_epoch_begin(self, epoch: int, logs: dict[str, float] | None = None) -> None:
        self._steps_before, self._loss_before = self.state.step, self.state.loss

    def on_train_batch_begin(self, batch: int, logs: dict[str, float] | None = None) -> None:
        if not batch and (self.state.epoch or self.state.step):
            backend.set_random_state(self.state.random_state)  # each `fit` draws from it as it opens the data

    def on_train_batch_end(self, batch: int, logs: dict[str, float]) -> None:
        self.state.random_state = backend.random_state()
        self.state.step += 1
        earlier = self._steps_before / self.state.step
        self.state.loss = logs["loss"] = earlier * self._loss_before + (1 - earlier) * logs["loss"]

    def on_epoch_end(self, epoch: int, logs: dict[str, float]) -> None:
        logs["loss"] = self.state.loss
        for name, value in logs.items():
            self.state.history.setdefault(name, []).append(value)
        self.state.epoch, self.state.step, self.state.loss = epoch + 1, 0, 0.0


class KeepBest(keras.callbacks.Callback):
    """Keeps the best weights in `state`, and stops when `val_auc` stalls or the loss is not finite.

    Without `val_auc`, the best epoch is the last one that ended with finite weights.

    Args:
        state: May already hold weights to beat.
        patience: Epochs without a better `val_auc` before stopping.
    """

    def __init__(self, state: RunState, patience: int) -> None:
        super().__init__()
        self.state, self.patience = state, patience

    def on_train_batch_end(self, batch: int, logs: dict[str, float]) -> None:
        if not math.isfinite(logs["loss"]):
            self.state.diverged = self.model.stop_training = True

    def on_epoch_end(self, epoch: int, logs: dict[str, float]) -> None:
        state, weights = self.state, self.model.get_weights()
        if state.diverged or not all(math.isfinite(weight.sum()) for weight in weights):
            state.diverged = self.model.stop_training = True
        elif logs.get("val_auc", math.inf) > state.best_auc:
            state.best_auc = logs.get("val_auc", -math.inf)
            state.best_epoch, state.best_weights = epoch + 1, weights
        elif epoch + 1 - state.best_epoch >= self.patience:
            self.model.stop_training = True
        state.stopped = self.model.stop_training


class Progress(keras.callbacks.Callback):
    """A bar and then one line for each epoch, on standard error."""

    def __init__(self, epochs: int) -> None:
        super().__init__()
        self.epochs = epochs

    def on_epoch_begin(self, epoch: int, logs: dict[str, float] | None = None) -> None:
        self._label, self._start = f"Epoch {epoch + 1}/{self.epochs}", time.perf_counter()
        self._bar = progress_bar(self.params["steps"], self._label, "steps", show=True)

    def on_train_batch_end(self, batch: int, logs: dict[str, float]) -> None:
        self._bar.set_postfix_str(f"loss {logs['loss']:.4f}", refresh=False)
        self._bar.update(batch + 1 - self._bar.n)

    def on_epoch_end(self, epoch: int, logs: dict[str, float]) -> None:
        self._bar.close()
        figures = "  ".join(f"{name} {logs[name]:.4f}" for name in ("loss", "val_auc", "val_ndcg@10") if name in logs)
        log.info(f"{self._label}  {figures}  {time.perf_counter() - self._start:.0f} s")
