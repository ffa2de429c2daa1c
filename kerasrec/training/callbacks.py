"""The callbacks of a training run."""

import logging
import math
import time

import keras

from kerasrec.errors import KerasrecError
from kerasrec.evaluation.scoring import progress_bar

log = logging.getLogger("kerasrec")


class KeepBest(keras.callbacks.Callback):
    """Stops when `val_auc` stalls or the loss is not finite, and leaves the model with its best weights.

    Without `val_auc`, the best epoch is the last one that ended with finite weights.

    Args:
        patience: Epochs without a better `val_auc` before stopping.
        start: The `val_auc` of the weights that training starts from, if they are worth keeping as epoch 0.
    """

    def __init__(self, patience: int, start: float | None = None) -> None:
        super().__init__()
        self.patience = patience
        self.best_auc = -math.inf if start is None else start
        self.best_epoch = 0
        self.best_weights: list | None = None
        self.diverged = False

    def on_train_begin(self, logs: dict[str, float] | None = None) -> None:
        if self.best_weights is None and self.best_auc > -math.inf:
            self.best_weights = self.model.get_weights()

    def on_train_batch_end(self, batch: int, logs: dict[str, float]) -> None:
        if not math.isfinite(logs["loss"]):
            self.diverged = self.model.stop_training = True

    def on_epoch_end(self, epoch: int, logs: dict[str, float]) -> None:
        weights = self.model.get_weights()
        if self.diverged or not all(math.isfinite(weight.sum()) for weight in weights):
            self.diverged = self.model.stop_training = True
        elif logs.get("val_auc", math.inf) > self.best_auc:
            self.best_auc, self.best_epoch, self.best_weights = logs.get("val_auc", -math.inf), epoch + 1, weights
        elif epoch + 1 - self.best_epoch >= self.patience:
            self.model.stop_training = True

    def on_train_end(self, logs: dict[str, float] | None = None) -> None:
        if self.best_weights is None:
            raise KerasrecError("The loss stopped being finite in the first epoch. Try a lower --learning_rate.")
        if self.diverged:
            log.warning(f"The loss stopped being finite, so training stopped. Keeping epoch {self.best_epoch}.")
        self.model.set_weights(self.best_weights)


class Progress(keras.callbacks.Callback):
    """A bar and then one line for each epoch, on standard error."""

    def on_epoch_begin(self, epoch: int, logs: dict[str, float] | None = None) -> None:
        self._label, self._start = f"Epoch {epoch + 1}/{self.params['epochs']}", time.perf_counter()
        self._bar = progress_bar(self.params["steps"], self._label, "steps", show=True)

    def on_train_batch_end(self, batch: int, logs: dict[str, float]) -> None:
        self._bar.set_postfix_str(f"loss {logs['loss']:.4f}", refresh=False)
        self._bar.update(batch + 1 - self._bar.n)

    def on_epoch_end(self, epoch: int, logs: dict[str, float]) -> None:
        self._bar.close()
        figures = "  ".join(f"{name} {logs[name]:.4f}" for name in ("loss", "val_auc", "val_ndcg@10") if name in logs)
        log.info(f"{self._label}  {figures}  {time.perf_counter() - self._start:.0f} s")
