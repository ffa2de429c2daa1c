"""Trains a live model's scorer for the next click, on the very shortlists that a server would have gathered."""

import logging
import math
from typing import TYPE_CHECKING

import keras
import numpy as np

from kerasrec.data.clicks import clicks_of
from kerasrec.data.log import Impressions
from kerasrec.errors import KerasrecError
from kerasrec.evaluation.scoring import Scorer
from kerasrec.models.inputs import scales
from kerasrec.models.next_click import NextClickScorer
from kerasrec.models.ranker import Ranker

if TYPE_CHECKING:
    from kerasrec.batching.next_clicks import NextClicks
    from kerasrec.signals import SignalState

log = logging.getLogger("kerasrec")

MOST_CLICKS = 250_000
LEAST_CLICKS = 200
_WIDTHS = (128, 64)
_BATCH, _EPOCHS, _MOST_STEPS = 128, 8, 8000
_LEARNING_RATE, _WEIGHT_DECAY = 3e-3, 0.2


def fit_next_click(model: Ranker, train: Impressions, *, seed: int = 0, signals: SignalState | None = None) -> None:
    """Teaches a live model to choose from the whole catalogue, and sets its `next_click`. `kerasrec.train` does this.

    Call it after `fit`, since it reads the news encoder's vectors. A model that has such a scorer goes on from it.

    Args:
        model: A model that was built with `live=True`.
        train: A labelled log. Of more than `MOST_CLICKS` clicks, a sample is learned from, and all are counted.
        seed: Seeds the samples and the weights.
        signals: The state before `train`. The default is the model's own, rebuilt from the log.
    """
    if not (model.options.live and model.signals):
        raise KerasrecError(f"This {model.name} has no live signals to choose by. Build it with live=True.")
    found = examples_of(model, (signals or model.signals).before(train), train, seed)
    if len(found.inputs) < LEAST_CLICKS:
        log.info(f"Only {len(found.inputs)} of them were in a shortlist, which is too few to learn from.")
    else:
        model.next_click = _fitted(found, model.next_click, seed)


def examples_of(
    model: Ranker, state: SignalState, train: Impressions, seed: int, most: int = MOST_CLICKS
) -> NextClicks:
    """Up to `most` of a log's clicks with their shortlists, as the model sees them."""
    from kerasrec.batching.next_clicks import next_clicks

    clicks = clicks_of(train)
    chosen = np.sort(np.random.default_rng(seed).permutation(len(clicks))[:most])
    log.info(f"Training for the next click on {len(chosen):,} of {len(clicks):,} clicks")
    current = np.flatnonzero(train.articles.published <= train.times.max())
    rows = np.union1d(np.union1d(train.whole.mentioned_articles(), train.lone_clicks.articles), current)
    vectors = Scorer(model).encode(train.articles, rows[rows >= 0]).vectors
    return next_clicks(state, train, clicks.take(chosen), vectors, seed)


def _fitted(examples: NextClicks, start: NextClickScorer | None, seed: int) -> NextClickScorer:
    count, slots, width = examples.inputs.shape
    sample = examples.inputs[:: count // 4000 + 1].reshape(-1, width).astype(np.float32)
    mean, scale = sample.mean(axis=0), scales(sample).astype(np.float32)
    if start := start if start and ((start.scale > 0) >= (scale > 0)).all() else None:  # unless a signal is new to it
        mean, scale = start.mean, start.scale

    inputs, offsets = keras.Input((slots, width)), keras.Input((slots,))
    values = keras.layers.Rescaling(scale, -mean * scale, dtype="float32")(inputs)
    for number, units in enumerate((*_WIDTHS, 1)):
        initializer = keras.initializers.VarianceScaling(1 / 3, seed=seed + number)
        values = keras.layers.Dense(units, "relu" if units > 1 else None, True, initializer, dtype="float32")(values)
    network = keras.Model([inputs, offsets], keras.ops.squeeze(values, -1) + offsets)
    if start:
        network.set_weights(start.weights)

    batch = min(_BATCH, count // 16)
    steps = min(_EPOCHS * (count // batch), _MOST_STEPS)
    peak = _LEARNING_RATE / (3 if start else 1)
    rate = keras.optimizers.schedules.CosineDecay(0.0, steps, warmup_target=peak, warmup_steps=steps // 20)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    network.compile(keras.optimizers.AdamW(rate, _WEIGHT_DECAY), loss)
    rng = np.random.default_rng(seed)
    order = np.concatenate([rng.permutation(count) for _ in range(math.ceil(steps * batch / count))])
    for rows in order[: steps * batch].reshape(steps, batch):
        network.train_on_batch([examples.inputs[rows].astype(np.float32), examples.offsets[rows]], 0 * rows)
    return NextClickScorer(mean, scale, tuple(network.get_weights()))
