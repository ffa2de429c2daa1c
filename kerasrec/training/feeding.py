"""A model's training data."""

from typing import TYPE_CHECKING

from kerasrec.batching.epochs import Epochs
from kerasrec.batching.replay import MOST_CANDIDATES, Lists, recent_signals
from kerasrec.batching.sampling import Clicks
from kerasrec.data.log import Impressions
from kerasrec.distribution.replicas import Replicas
from kerasrec.evaluation.scoring import encoded
from kerasrec.models.ranker import Ranker

if TYPE_CHECKING:
    import tensorflow as tf


def epochs(model: Ranker, impressions: Impressions, packs: int = 1) -> Epochs:
    """The model's training steps as NumPy arrays, for where TensorFlow is missing."""
    settings, rows = model.settings, model.settings.batch_size
    draw: Clicks | Lists
    if model.signals:
        impressions, signals = recent_signals(model.signals.before(impressions), impressions, MOST_CANDIDATES)
    impressions, users = impressions.latest_clicks(settings.history_length), model.lexicon.users(impressions)
    if model.signals:
        draw = Lists(impressions, signals, users, settings.clicks_per_history)
        rows = round(rows * draw.rows_per_list)
    else:
        draw = Clicks(impressions, users, settings.negatives, settings.clicks_per_history)
    if settings.freeze_news:
        catalogue = encoded(model, impressions.articles, impressions.mentioned_articles(), progress=True)
    else:
        catalogue = model.lexicon.catalogue(impressions.articles)
    return Epochs(draw, catalogue, model.input, rows, packs)


def batches(
    model: Ranker,
    impressions: Impressions,
    *,
    seed: int = 0,
    packs: int | None = None,
    replicas: Replicas | None = None,
) -> "tf.data.Dataset":
    """The dataset to pass to `model.fit`. Each epoch has a new order and new negatives.

    Args:
        model: Decides the token ids, the arrays in a pack and their size.
        impressions: A labelled log.
        seed: Seeds the order and the negatives.
        packs: Packs in a step, over all devices. The default is one for each.
        replicas: What `kerasrec.distribute` returned. Each process then builds only its own packs.
    """
    from kerasrec.batching.dataset import as_dataset

    replicas = replicas or Replicas()
    packs = packs or replicas.count
    streams = replicas.streams(packs)
    if model.settings.freeze_news:  # the packs then hold news vectors, which all processes must agree on
        replicas.share_weights(model)
    return as_dataset(epochs(model, impressions, packs), seed, streams)
