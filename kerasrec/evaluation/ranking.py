"""A model's ranking of a log: as metrics, as a Keras callback, and as a leaderboard submission."""

from collections.abc import Iterator
from pathlib import Path

import keras
import numpy as np

from kerasrec.batching.logs import chunks
from kerasrec.data.tables import Impressions
from kerasrec.evaluation.metrics import ranking_metrics
from kerasrec.evaluation.scoring import score
from kerasrec.evaluation.submission import write_submission
from kerasrec.models.ranker import Ranker


def evaluate(model: Ranker, impressions: Impressions) -> dict[str, float]:
    """`auc`, `mrr`, `ndcg@5` and `ndcg@10`, each a mean over `impressions`, and how many were `skipped`."""
    labels = impressions.labels
    return ranking_metrics(score(model, impressions), labels)


def predict(model: Ranker, impressions: Impressions, path: str | Path, progress: bool = False) -> int:
    """Writes the leaderboard zip of the log's format, and returns its number of lines."""

    def parts() -> Iterator[tuple[Impressions, np.ndarray]]:  # lazy, so that a bad path is refused before the work
        scores = score(model, impressions, progress)
        for part in chunks(impressions):
            head, scores = np.split(scores, [part.candidates.lengths.sum()])
            yield part, head

    return write_submission(path, parts())


class RankingMetrics(keras.callbacks.Callback):
    """Adds `val_auc`, `val_mrr`, `val_ndcg@5` and `val_ndcg@10` to each epoch's logs.

    Put it before the callbacks that read them, such as `EarlyStopping(monitor="val_auc", mode="max")`.
    """

    def __init__(self, validation: Impressions) -> None:
        super().__init__()
        self.validation = validation

    def on_epoch_end(self, epoch: int, logs: dict[str, float]) -> None:
        metrics = evaluate(self.model, self.validation)
        logs.update({f"val_{name}": metrics[name] for name in ("auc", "mrr", "ndcg@5", "ndcg@10")})
