"""Trains one model: build or grow, warm start, fit with early stopping and checkpoints."""

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import keras
import numpy as np
from keras.optimizers.schedules import CosineDecayRestarts

from kerasrec import backend
from kerasrec.batching.dataset import as_stream
from kerasrec.batching.epochs import Epochs
from kerasrec.data.log import Impressions
from kerasrec.distribution.replicas import Replicas, assign, training_state
from kerasrec.errors import KerasrecError
from kerasrec.evaluation.ranking import RankingMetrics, evaluate
from kerasrec.models.architecture import architecture_of, warm_options
from kerasrec.models.growth import new_optimizer
from kerasrec.models.ranker import Ranker
from kerasrec.training.callbacks import KeepBest, KeepPlace, Progress
from kerasrec.training.checkpoints import Checkpoints
from kerasrec.training.feeding import epochs
from kerasrec.training.folder import RunFolder
from kerasrec.training.options import Run, starts_cold
from kerasrec.training.state import RunState
from kerasrec.training.warm_start import warm_start

if TYPE_CHECKING:
    from kerasrec.signals import SignalState

log = logging.getLogger("kerasrec")

_DRAWN_VALIDATION = 5000  # impressions with drawn negatives, which suffice to choose an epoch


@dataclass(frozen=True)
class Context:
    """Where a run trains, and what watches it."""

    replicas: Replicas = field(default_factory=Replicas)
    folder: RunFolder | None = None
    """Where checkpoints go, if anywhere."""
    state: RunState = field(default_factory=RunState)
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
    start_weights: list[np.ndarray]
    """Empty for a start from random weights."""
    fitted: Impressions
    validation: Impressions | None
    fitted_signals: SignalState | None
    """The signals after `fitted`. The model's own have gone on through `validation`."""


def fit(
    builder: Callable[..., Ranker],
    impressions: Impressions,
    run: Run,
    settings: Mapping[str, Any],
    context: Context | None = None,
) -> Outcome:
    """Trains the model that `builder` makes with `settings` on the earlier part of `impressions`.

    With `run.init`, `builder` gives a model that has been trained before.
    """
    context = context or Context()
    state, replicas = context.state, context.replicas
    packs, resumed = run.packs or replicas.count, bool(state.variables)
    replicas.streams(packs)  # refuses a bad number before the slow steps
    keras.utils.set_random_seed(run.seed)
    keras.config.set_dtype_policy(run.precision)
    fitted, validation = (
        impressions.split_by_time(run.validation_share) if run.validation_share else (impressions, None)
    )
    model, annealing = _start(builder, fitted, run, settings, context)
    plan = epochs(model, fitted, packs)
    if annealing:
        annealing.first_decay_steps = plan.steps
    if run.init and model.signals:
        model.signals = model.signals.before(fitted)
        model.signals.observe(fitted)
    warm = bool(run.init) or state.text_model != "none"
    if warm and not resumed:
        state.start_weights = model.get_weights()
    checked = validation and validation.take(slice(_DRAWN_VALIDATION if validation.negatives_drawn else None))
    if checked and not resumed:
        auc = _validate(model, checked)
        if warm:
            state.best_auc, state.best_weights = auc, state.start_weights

    devices = f", on {replicas.count} devices" if replicas.count > 1 else ""
    log.info(f"Training {model.name} ({model.count_params():,} weights) on {len(fitted):,} impressions{devices}")
    if resumed:
        log.info(f"Continuing from the checkpoint at epoch {state.epoch + 1}, step {state.step}")
    if run.epochs:
        patience = run.patience or (1 if fitted.negatives_drawn or (warm and not model.options.freeze_news) else 3)
        metrics = [RankingMetrics(checked)] if checked else []
        _fit(model, plan, run, context, [*metrics, KeepPlace(state), KeepBest(state, patience)])
        _restore_best(model, context)
        steady = {"learning_rate": annealing.initial_learning_rate} if annealing else {}
        model.compile(new_optimizer(model, **steady), model.loss)
    model.note_seen(impressions)
    signals = model.signals
    if signals and validation:
        model.signals = signals.copy()
        model.signals.observe(validation)
    facts = state.history, state.best_epoch, state.text_model, state.start_weights
    return Outcome(model, *facts, fitted, validation, signals)


def _start(
    builder: Callable[..., Ranker], fitted: Impressions, run: Run, settings: Mapping[str, Any], context: Context
) -> tuple[Ranker, CosineDecayRestarts | None]:
    """The model as training finds it: new, warm started, or at its checkpoint. A live one comes with its schedule."""
    if settings.get("backbone") and run.text_model not in ("auto", "none"):
        raise KerasrecError("--text_model has no effect beside --backbone, which is its own text model.")
    cold = starts_cold(run, settings, fitted.format == "simulated")
    model = builder(fitted, **(settings if cold else warm_options(architecture_of(builder), settings)))
    annealing, rate = None, model.optimizer.get_config()["learning_rate"]
    if run.epochs and model.options.live and isinstance(rate, float):  # its steps are noisy, so each epoch ends slowly
        annealing = CosineDecayRestarts(rate, first_decay_steps=1, t_mul=1.0)
        model.compile(new_optimizer(model, learning_rate=annealing), model.loss)
    if context.folder and context.replicas.is_chief:  # the first, best and latest weights, and Adam's two moments
        floats = sum(math.prod(weight.shape) for weight in 3 * model.weights + 2 * model.trainable_weights)
        context.folder.require_room(4 * floats)
    if context.state.variables:
        assign(training_state(model), context.state.variables)
    elif not cold:
        context.state.text_model = warm_start(model, fitted, run.text_model, seed=run.seed, progress=True)
    context.replicas.share_weights(model)
    return model, annealing


def _validate(model: Ranker, validation: Impressions) -> float:
    clicks, lengths = validation.labels.flat(), validation.candidates.lengths
    per_list = np.bincount(validation.candidates.owners()[clicks], minlength=len(lengths))
    if not ((per_list > 0) & (per_list < lengths)).any():
        raise KerasrecError(
            "No held-out impression has a click and a passed-over candidate. Change --validation_share."
        )
    return evaluate(model, validation)["auc"]


def _fit(model: Ranker, plan: Epochs, run: Run, context: Context, callbacks: list[keras.callbacks.Callback]) -> None:
    state, replicas = context.state, context.replicas
    callbacks += [*context.callbacks, *([Progress(run.epochs)] if replicas.is_chief else [])]
    checkpoints = context.folder and Checkpoints(context.folder.checkpoint, state, replicas, context.checkpoint_minutes)
    with checkpoints.catching_signals() if checkpoints else nullcontext():
        if checkpoints:
            callbacks.append(checkpoints)
            checkpoints.set_model(model)
            if not state.variables:
                state.random_state = backend.random_state()
                checkpoints.save()  # keeps the warm start, and finds a disk's faults before the first step
        state.variables = []
        backend.set_random_state(state.random_state)
        while state.epoch < run.epochs and not replicas.largest(state.stopped):
            replicas.fit(
                model,
                as_stream(plan, run.seed, state.epoch * plan.steps + state.step, replicas.streams(plan.packs)),
                initial_epoch=state.epoch,
                epochs=state.epoch + 1 if state.step else run.epochs,  # a part of an epoch is a fit of its own
                steps_per_epoch=plan.steps - state.step,
                callbacks=callbacks,
                verbose=0,
            )
            state.stopped |= model.stop_training  # a caller's callback may have asked


def _restore_best(model: Ranker, context: Context) -> None:
    state = context.state
    if not state.best_weights:
        if context.folder and context.replicas.is_chief:
            context.folder.finish()  # nothing to continue, and it would refuse the next try
        raise KerasrecError("The loss stopped being finite in the first epoch. Try a lower --learning_rate.")
    if state.diverged:
        log.warning(f"The loss stopped being finite, so training stopped. Keeping epoch {state.best_epoch}.")
    model.set_weights(state.best_weights)
