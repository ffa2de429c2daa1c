"""A whole training run: build, warm start, fit with early stopping."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np

from kerasrec.batching.dataset import as_stream
from kerasrec.data.tables import Impressions
from kerasrec.errors import KerasrecError
from kerasrec.evaluation.ranking import RankingMetrics, evaluate
from kerasrec.models.ranker import Ranker
from kerasrec.training.callbacks import KeepBest, Progress
from kerasrec.training.feeding import epochs
from kerasrec.training.options import Run
from kerasrec.training.warm_start import WARM_PROJECTION, warm_start

log = logging.getLogger("kerasrec")


@dataclass(frozen=True)
class Outcome:
    model: Ranker
    """With the best epoch's weights and a new optimizer."""
    history: dict[str, list[float]]
    best_epoch: int
    """0 if no epoch improved on the start."""
    text_model: str
    fitted: Impressions
    validation: Impressions | None


def train(builder: Callable[..., Ranker], impressions: Impressions, run: Run, settings: Mapping[str, Any]) -> Outcome:
    """Trains the model that `builder` makes with `settings` on the earlier part of `impressions`."""
    keras.utils.set_random_seed(run.seed)
    keras.config.set_dtype_policy(run.precision)
    fitted, validation = (
        impressions.split_by_time(run.validation_share) if run.validation_share else (impressions, None)
    )
    model, text_model = _start(builder, fitted, run, settings)
    plan = epochs(model, fitted)
    start = _validate(model, validation) if validation else None
    warm = text_model != "none"
    patience = run.patience or (1 if warm and not model.settings.freeze_news else 3)
    best = KeepBest(patience, start if warm else None)
    log.info(f"Training {model.name} ({model.count_params():,} weights) on {len(fitted):,} impressions")
    history = {}
    if run.epochs:
        callbacks = [*([RankingMetrics(validation)] if validation else []), best, Progress()]
        length = {"epochs": run.epochs, "steps_per_epoch": plan.steps}
        history = model.fit(as_stream(plan, run.seed), **length, callbacks=callbacks, shuffle=False, verbose=0).history
        model.compile(type(model.optimizer).from_config(model.optimizer.get_config()), model.loss)
    if model.signals and validation:
        model.signals.observe(validation)
    return Outcome(model, history, best.best_epoch, text_model, fitted, validation)


def _start(
    builder: Callable[..., Ranker], fitted: Impressions, run: Run, settings: Mapping[str, Any]
) -> tuple[Ranker, str]:
    if settings.get("backbone") and run.text_model not in ("auto", "none"):
        raise KerasrecError("--text_model has no effect beside --backbone, which is its own text model.")
    invented = fitted.format == "simulated" and not settings.get("backbone")  # words that no text model knows
    if run.text_model == "none" or (run.text_model == "auto" and invented):
        return builder(fitted, **settings), "none"
    frozen = {"freeze_news": True} if run.model == "live_ranker" else {}
    model = builder(fitted, **{"projection": WARM_PROJECTION, **frozen, **settings})
    return model, warm_start(model, fitted, run.text_model, seed=run.seed, progress=True)


def _validate(model: Ranker, validation: Impressions) -> float:
    clicks, lengths = validation.labels.flat(), validation.candidates.lengths
    per_list = np.bincount(validation.candidates.owners()[clicks], minlength=len(lengths))
    if not ((per_list > 0) & (per_list < lengths)).any():
        raise KerasrecError(
            "No held-out impression has a click and a passed-over candidate. Change --validation_share."
        )
    return evaluate(model, validation)["auc"]
