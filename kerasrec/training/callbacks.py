"""The callbacks that follow a run's progress."""

import logging
import math
import time

import keras

from kerasrec import backend
from kerasrec.evaluation.scoring import progress_bar
from kerasrec.training.standing import Standing

log = logging.getLogger("kerasrec")


class KeepPlace(keras.callbacks.Callback):
    """Keeps the run's place and history in `standing`, and picks them up where `fit` starts in the middle of a run."""

    def __init__(self, standing: Standing) -> None:
        super().__init__()
        self.standing = standing

    def on_epoch_begin(self, epoch: int, logs: dict[str, float] | None = None) -> None:
        self._steps_before, self._loss_before = self.standing.step, self.standing.loss

    def on_train_batch_begin(self, batch: int, logs: dict[str, float] | None = None) -> None:
        if not batch and (self.standing.epoch or self.standing.step):
            backend.set_random_state(self.standing.random_state)  # each `fit` draws from it as it opens the data

    def on_train_batch_end(self, batch: int, logs: dict[str, float]) -> None:
        self.standing.random_state = backend.random_state()
        self.standing.step += 1
        earlier = self._steps_before / self.standing.step
        self.standing.loss = logs["loss"] = earlier * self._loss_before + (1 - earlier) * logs["loss"]

    def on_epoch_end(self, epoch: int, logs: dict[str, float]) -> None:
        logs["loss"] = self.standing.loss
        for name, value in logs.items():
            self.standing.history.setdefault(name, []).append(value)
        self.standing.epoch, self.standing.step, self.standing.loss = epoch + 1, 0, 0.0


class KeepBest(keras.callbacks.Callback):
    """Keeps the best weights in `standing`, and stops when `val_auc` stalls or the loss is not finite.

    Without `val_auc`, the best epoch is the last one that ended with finite weights.

    Args:
        standing: May already hold weights to beat.
        patience: Epochs without a better `val_auc` before stopping.
    """

    def __init__(self, standing: Standing, patience: int) -> None:
        super().__init__()
        self.standing, self.patience = standing, patience

    def on_train_batch_end(self, batch: int, logs: dict[str, float]) -> None:
        if not math.isfinite(logs["loss"]):
            self.standing.diverged = self.model.stop_training = True

    def on_epoch_end(self, epoch: int, logs: dict[str, float]) -> None:
        standing, weights = self.standing, self.model.get_weights()
        if standing.diverged or not all(math.isfinite(weight.sum()) for weight in weights):
            standing.diverged = self.model.stop_training = True
        elif logs.get("val_auc", math.inf) > standing.best_auc:
            standing.best_auc = logs.get("val_auc", -math.inf)
            standing.best_epoch, standing.best_weights = epoch + 1, weights
        elif epoch + 1 - standing.best_epoch >= self.patience:
            self.model.stop_training = True
        standing.stopped = self.model.stop_training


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
