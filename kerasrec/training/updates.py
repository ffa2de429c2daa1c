"""Updates of a model on a log that grows: each begins where the weights of the last one stopped learning.

The signals run further than the weights, through the held-out part. So an update trains with signals that it counts
from the log's own rows, and saves those of the starting model, continued with what is new to them.
"""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from kerasrec.data.dataset import Dataset
from kerasrec.data.log import Impressions
from kerasrec.models.growth import grow
from kerasrec.models.ranker import Ranker
from kerasrec.training.run import Outcome

LATEST_CLICK = np.timedelta64(1, "D")
"""How far an update reaches back for a list whose click came after the starting model's training."""

log = logging.getLogger("kerasrec")


def has_grown(data: Dataset, start: Ranker) -> bool:
    """Whether this is a publisher's log that runs from the starting model's time to a later one."""
    train, until = data.split("train"), start.seen_until
    if train.format != "events" or until is None:
        return False
    if train.times.min() > until:
        log.warning(
            "The log has no rows from the starting model's time. Histories lack those clicks, and the ones that it "
            "held out cannot be trained on. Add them."
        )
    return bool(train.times.min() <= until < (data.dev or train).times.max())


def untrained_part(data: Dataset, start: Ranker, read: Callable[..., Dataset] | None) -> Dataset:
    """The impressions that `start` has not learned from, with whole histories.

    With `read`, the log is read again, so that its dev share is one of that part.
    """
    assert start.trained_until is not None
    since = _first_untrained(data.split("train").whole, start.trained_until)
    part = read(since=since) if read else _since(data, since)
    if not part.train:
        return data
    log.info(f"Training from {since.astype('datetime64[s]')} UTC, where the starting model stopped. See --since.")
    return part


def grown(start: Ranker, train: Impressions, **settings: Any) -> Ranker:
    """`start` as a builder for its untrained part."""
    model = grow(start, train, **settings)
    if model.signals and not model.signals.accepts(train):
        model.signals = model.signals.emptied()
    return model


def continue_signals(model: Ranker, start: Ranker, train: Impressions) -> None:
    if start.signals and start.signals.until is not None:
        new = train.take(np.flatnonzero(train.times > start.signals.until))
        model.signals = start.signals.before(new)
        if new:
            model.signals.observe(new)


def trained_until(outcome: Outcome, start: Ranker | None) -> np.datetime64:
    """The end of what the kept weights have learned from. At epoch 0 that is nothing of this run's log."""
    end = outcome.fitted.times.max() if outcome.best_epoch else outcome.fitted.times.min() - 1
    return end if start is None or start.trained_until is None else max(end, start.trained_until)


def _first_untrained(whole: Impressions, until: np.datetime64) -> np.datetime64:
    if whole.click_times is None:
        return until + 1
    recent = whole.take(np.flatnonzero((until - LATEST_CLICK < whole.times) & (whole.times <= until)))
    late = whole.click_times[recent.candidates.positions()] > until
    return recent.times[recent.candidates.owners()[late]].min(initial=until + 1)


def _since(data: Dataset, time: np.datetime64) -> Dataset:
    splits: dict[str, Callable] = {name: partial(data.split, name) for name in data.split_names}
    train = data.split("train")
    splits["train"] = partial(train.take, np.flatnonzero(train.times >= time))
    return Dataset(data.name, splits, lambda: data.articles, data.single)
