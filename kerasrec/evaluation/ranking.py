"""A model's ranking of a log: as metrics, as a Keras callback, and as a leaderboard submission."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np

from kerasrec.data.log import Impressions
from kerasrec.errors import KerasrecError
from kerasrec.evaluation.metrics import CUTOFFS, METRICS, Measures, Metric, ranking_metrics
from kerasrec.evaluation.scoring import MODES, Diverged, score
from kerasrec.evaluation.submission import write_submission
from kerasrec.models.ranker import Ranker


def evaluate(
    model: Ranker,
    impressions: Impressions,
    *,
    replay_clicks: bool = True,
    cutoffs: Sequence[int] = CUTOFFS,
    metrics: Mapping[str, Metric] | None = None,
) -> dict[str, Any]:
    """`auc`, `mrr`, `ndcg@5` and `ndcg@10`, each a mean over `impressions`, and how many were `skipped`.

    For a model with signals, `mode` says whether they saw the log's clicks, each after the feedback delay. Only
    `replay_clicks=False` compares with published figures.

    `cutoffs` are those of nDCG. `metrics` names functions from one impression's labels and scores to a number.
    """
    labels, measures = impressions.labels, Measures(cutoffs, metrics or {})
    means = ranking_metrics(score(model, impressions, replay_clicks=replay_clicks), labels, measures)
    return {**means, "mode": MODES[replay_clicks]} if model.signals else means


def predict(
    model: Ranker, impressions: Impressions, path: str | Path, progress: bool = False, *, replay_clicks: bool = False
) -> int:
    """Writes the leaderboard zip of the log's format, and returns its number of lines.

    A model's signals see none of the log's clicks, unless `replay_clicks` asks for that.
    """
    if replay_clicks and impressions.clicked is None:
        raise KerasrecError("The log has no labels, so its clicks cannot be replayed.")

    def parts() -> Iterator[tuple[Impressions, np.ndarray]]:  # lazy, so that a bad path is refused before the work
        scores = score(model, impressions, replay_clicks=replay_clicks, progress=progress)
        for part in impressions.chunks():
            head, scores = np.split(scores, [part.candidates.lengths.sum()])
            yield part, head

    return write_submission(path, parts())


class RankingMetrics(keras.callbacks.Callback):
    """Adds `val_auc`, `val_mrr`, `val_ndcg@5` and `val_ndcg@10` to each epoch's logs.

    Stock callbacks can then follow them, as in `EarlyStopping(monitor="val_auc")`.
    """

    adds = tuple(f"val_{name}" for name in METRICS)

    def __init__(self, validation: Impressions) -> None:
        super().__init__()
        self.validation = validation

    def on_epoch_end(self, epoch: int, logs: dict[str, float]) -> None:
        try:
            metrics = evaluate(self.model, self.validation)
        except Diverged:  # the callbacks after this one can still restore good weights
            metrics, self.model.stop_training = dict.fromkeys(METRICS, np.nan), True
        logs.update(zip(self.adds, (metrics[name] for name in METRICS), strict=True))
