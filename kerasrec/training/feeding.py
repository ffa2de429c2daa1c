"""A model's training data."""

import logging
from typing import TYPE_CHECKING

from kerasrec.batching.epochs import Epochs
from kerasrec.batching.replay import recent_signals
from kerasrec.batching.sampling import Examples
from kerasrec.data.log import Impressions
from kerasrec.distribution.replicas import Replicas
from kerasrec.evaluation.scoring import Scorer
from kerasrec.models.ranker import Ranker

if TYPE_CHECKING:
    import tensorflow as tf

MOST_CANDIDATES = 5_000_000
"""A model that reads signals trains on the latest impressions up to this many candidates."""
MOST_DRAWN = 300_000
"""The same for drawn negatives, from which there is less to learn."""


def epochs(model: Ranker, impressions: Impressions, packs: int = 1) -> Epochs:
    """The model's training steps as NumPy arrays, for where TensorFlow is missing."""
    options, stages, log, signals = model.options, model.stages, impressions, None
    most = MOST_DRAWN if impressions.negatives_drawn else MOST_CANDIDATES
    if model.signals:
        log, signals = recent_signals(model.signals.before(impressions), impressions, most)
    if len(log) < len(impressions):
        logging.getLogger("kerasrec").warning(
            f"{model.name} trains on the latest {most:,} candidates, which are {len(log):,} of the "
            f"{len(impressions):,} impressions. The earlier ones feed its signals and histories."
        )
    negatives = None if options.live else options.negatives
    examples = Examples(log, model.requests(log), negatives, options.clicks_per_history, signals)
    read = stages.of_articles(stages.user, stages.scorer)
    if options.freeze_news:
        mentioned = log.latest_clicks(options.history_length).mentioned_articles()
        catalogue = Scorer(model).encode(log.articles, mentioned, progress=True).only({"news", *read})
    else:
        catalogue = model.features.catalogue(log.articles).only({*stages.news.inputs, *read})
    return Epochs(examples, catalogue, options.batch_size, packs)


def batches(
    model: Ranker,
    impressions: Impressions,
    *,
    seed: int = 0,
    packs: int | None = None,
    replicas: Replicas | None = None,
) -> tf.data.Dataset:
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
    if model.options.freeze_news:  # the packs then hold news vectors, which all processes must agree on
        replicas.share_weights(model)
    return as_dataset(epochs(model, impressions, packs), seed, streams)
