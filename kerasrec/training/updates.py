"""Which part of a log an update learns from."""

import logging
from collections.abc import Callable
from functools import partial

import numpy as np

from kerasrec.data.dataset import Dataset
from kerasrec.models.ranker import Ranker

log = logging.getLogger("kerasrec")


def new_part(data: Dataset, start: Ranker, read: Callable[..., Dataset] | None) -> Dataset:
    """Of a publisher's log that has grown since `start` was trained, the new impressions, with whole histories.

    With `read`, the log is read again, so that its dev share is one of the new part.
    """
    train, until = data.split("train"), start.seen_until
    if train.format != "events" or until is None:
        return data
    if train.times.min() > until:
        log.warning("The log has no rows from the starting model's time, so histories lack those clicks. Add them.")
        return data
    if (data.dev or train).times.max() <= until:
        return data
    new = read(since=until + 1) if read else _later_than(data, until)
    if not new.train:
        return data
    end = until.astype("datetime64[s]")
    log.info(f"Training on what is later than the starting model's log, which ends at {end} UTC. See --since.")
    return new


def _later_than(data: Dataset, time: np.datetime64) -> Dataset:
    splits: dict[str, Callable] = {name: partial(data.split, name) for name in data.split_names}
    train = data.split("train")
    splits["train"] = partial(train.take, np.flatnonzero(train.times > time))
    return Dataset(data.name, splits, lambda: data.articles, data.single)
