"""Which part of a log `kerasrec train --init` learns from."""

import logging
from typing import TYPE_CHECKING

from kerasrec.cli.flags import Flags
from kerasrec.cli.shared import open_data
from kerasrec.reading.options import ReadOptions

if TYPE_CHECKING:
    from kerasrec.data.dataset import Dataset
    from kerasrec.models.ranker import Ranker

log = logging.getLogger("kerasrec")


def new_part(data: "Dataset", start: "Ranker", flags: Flags) -> "Dataset":
    """Of a publisher's log that has grown since `start` was trained, the new impressions, with whole histories."""
    train, until = data.split("train"), start.seen_until
    if train.format != "events" or flags.read(ReadOptions).since or until is None:
        return data
    if train.times.min() > until:
        log.warning("The log has no rows from the starting model's time, so histories lack those clicks. Add them.")
        return data
    if (data.dev or train).times.max() <= until:
        return data
    new = open_data(flags, since=until + 1)
    if new.train is None:
        return data
    end = until.astype("datetime64[s]")
    log.info(f"Training on what is later than the starting model's log, which ends at {end} UTC. See --since.")
    return new
