"""A whole training run: build or grow, warm start, fit with early stopping and checkpoints."""

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import keras
import numpy as np

from kerasrec import backend
from kerasrec.batching.dataset import as_stream
from kerasrec.batching.epochs import Epochs
from kerasrec.data.log import Impressions
from kerasrec.distribution.replicas import Replicas, assign, training_state
from kerasrec.errors import KerasrecError
from kerasrec.evaluation.ranking import RankingMetrics, evaluate
from kerasrec.models.growth import new_optimizer
from kerasrec.models.ranker import Ranker
from kerasrec.training.callbacks import KeepBest, KeepPlace, Progress
from kerasrec.training.checkpoints import Checkpoints
from kerasrec.training.feeding import epochs
from kerasrec.training.folder import RunFolder
from kerasrec.training.options import Run
from kerasrec.training.standing import Standing
from kerasrec.training.warm_start import WARM_PROJECTION, warm_start

if TYPE_CHECKING:
    from kerasrec.signals import SignalState

log = logging.getLogger("kerasrec")


@dataclass(frozen=True)
class Setup:
    """Where a run trains, and what watches it."""

    replicas: Replicas = field(default_factory=Replicas)
    folder: RunFolder | None = None
    """Where checkpoints go, if anywhere."""
    standing: Standing = field(default_factory=Standing)
    """Where to continue from. The run keeps it up to date."""
    checkpoint_minutes: float = math.inf
    callbacks: Sequence[keras.callbacks.Callback] = ()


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
    fitted_signals: "SignalState | None"
    """The signals after `fitted`. The model's own have gone on through `validation`."""


def train(
    builder: Callable[..., Ranker],
    impressions: Impressions,
    run: Run,
    settings: Mapping[str, Any],
    setup: Setup | None = None,
) -> Outcome:
    """Trains the model that `builder` makes with `settings` on the earlier part of `impressions`.

    With `run.init`, `builder` gives a model that has been trained before.
    """
    setup = setup or Setup()
    standing, replicas = setup.standing, setup.replicas
    packs, resumed = run.packs or replicas.count, bool(standing.variables)
    replicas.streams(packs)  # refuses a bad number before the slow steps
    keras.utils.set_random_seed(run.seed)
    keras.config.set_dtype_policy(run.precision)
    fitted, validation = (
        impressions.split_by_time(run.validation_share) if run.validation_share else (impressions, None)
    )
    model = _start(builder, fitted, run, settings, setup)
    plan = epochs(model, fitted, packs)
    if run.init and model.signals:
        model.signals = model.signals.before(fitted)
        model.signals.observe(fitted)
    warm = bool(run.init) or standing.text_model != "none"
    if validation and not resumed:
        auc = _validate(model, validation)
        if warm:
            standing.best_auc, standing.best_weights = auc, model.get_weights()

    devices = f", on {replicas.count} devices" if replicas.count > 1 else ""
    log.info(f"Training {model.name} ({model.count_params():,} weights) on {len(fitted):,} impressions{devices}")
    if resumed:
        log.info(f"Continuing from the checkpoint at epoch {standing.epoch + 1}, step {standing.step}")
    if run.epochs:
        patience = run.patience or (1 if warm and not model.settings.freeze_news else 3)
        metrics = [RankingMetrics(validation)] if validation else []
        _fit(model, plan, run, setup, [*metrics, KeepPlace(standing), KeepBest(standing, patience)])
        _restore_best(model, setup)
    model.note_seen(impressions)
    signals = model.signals
    if signals and validation:
        model.signals = signals.copy()
        model.signals.observe(validation)
    return Outcome(model, standing.history, standing.best_epoch, standing.text_model, fitted, validation, signals)


def _start(
    builder: Callable[..., Ranker], fitted: Impressions, run: Run, settings: Mapping[str, Any], setup: Setup
) -> Ranker:
    """The model as training finds it: new, warm started, or at its checkpoint."""
    if settings.get("backbone") and run.text_model not in ("auto", "none"):
        raise KerasrecError("--text_model has no effect beside --backbone, which is its own text model.")
    invented = fitted.format == "simulated" and not settings.get("backbone")  # words that no text model knows
    cold = run.init or run.text_model == "none" or (run.text_model == "auto" and invented)
    frozen = {"freeze_news": True} if run.model == "live_ranker" else {}
    model = builder(fitted, **(settings if cold else {"projection": WARM_PROJECTION, **frozen, **settings}))
    if setup.folder and setup.replicas.is_chief:  # the latest and the best weights, and Adam's two moments
        floats = sum(math.prod(weight.shape) for weight in [*model.weights, *model.trainable_weights])
        setup.folder.require_room(2 * 4 * floats)
    if setup.standing.variables:
        assign(training_state(model), setup.standing.variables)
    elif not cold:
        setup.standing.text_model = warm_start(model, fitted, run.text_model, seed=run.seed, progress=True)
    setup.replicas.share_weights(model)
    return model


def _validate(model: Ranker, validation: Impressions) -> float:
    clicks, lengths = validation.labels.flat(), validation.candidates.lengths
    per_list = np.bincount(validation.candidates.owners()[clicks], minlength=len(lengths))
    if not ((per_list > 0) & (per_list < lengths)).any():
        raise KerasrecError(
            "No held-out impression has a click and a passed-over candidate. Change --validation_share."
        )
    return evaluate(model, validation)["auc"]


def _fit(model: Ranker, plan: Epochs, run: Run, setup: Setup, callbacks: list[keras.callbacks.Callback]) -> None:
    standing, replicas = setup.standing, setup.replicas
    callbacks += [*setup.callbacks, *([Progress(run.epochs)] if replicas.is_chief else [])]
    checkpoints = setup.folder and Checkpoints(setup.folder.checkpoint, standing, replicas, setup.checkpoint_minutes)
    with checkpoints.catching_signals() if checkpoints else nullcontext():
        if checkpoints:
            callbacks.append(checkpoints)
            checkpoints.set_model(model)
            if not standing.variables:
                standing.random_state = backend.random_state()
                checkpoints.save()  # keeps the warm start, and finds a disk's faults before the first step
        standing.variables = []
        backend.set_random_state(standing.random_state)
        while standing.epoch < run.epochs and not replicas.largest(standing.stopped):
            replicas.fit(
                model,
                as_stream(plan, run.seed, standing.epoch * plan.steps + standing.step, replicas.streams(plan.packs)),
                initial_epoch=standing.epoch,
                epochs=standing.epoch + 1 if standing.step else run.epochs,  # a part of an epoch is a fit of its own
                steps_per_epoch=plan.steps - standing.step,
                callbacks=callbacks,
                verbose=0,
            )


def _restore_best(model: Ranker, setup: Setup) -> None:
    standing = setup.standing
    if not standing.best_weights:
        if setup.folder and setup.replicas.is_chief:
            setup.folder.finish()  # nothing to continue, and it would refuse the next try
        raise KerasrecError("The loss stopped being finite in the first epoch. Try a lower --learning_rate.")
    if standing.diverged:
        log.warning(f"The loss stopped being finite, so training stopped. Keeping epoch {standing.best_epoch}.")
    model.set_weights(standing.best_weights)
    model.compile(new_optimizer(model), model.loss)
