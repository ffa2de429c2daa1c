"""A log as the signals take it in: in blocks, in time order, with every click at its own time."""

import hashlib
from collections.abc import Iterator

import numpy as np

from kerasrec.data.log import UNKNOWN, Impressions
from kerasrec.data.ragged import Ragged
from kerasrec.signals.counters import EVENT, SITE
from kerasrec.signals.history import ARTICLE
from kerasrec.signals.visits import ITEM, VISIT

BLOCK = 2**16
"""Candidates handled at once, which bounds the temporary arrays."""

Records = tuple[np.ndarray, np.ndarray, np.ndarray]
"""`VISIT`s, the reader of each, and the `EVENT`s of one visit after another."""


def micros(times: np.ndarray) -> np.ndarray:
    return times.astype("datetime64[us]").astype(np.float64)


def readers(log: Impressions, users: np.ndarray) -> np.ndarray:
    """The id of each of `users`, or `None`."""
    names = np.full(len(users), None)
    known = users != UNKNOWN
    names[known] = log.user_ids[users[known]]
    return names


def counted(log: Impressions) -> np.ndarray:
    """Whether each impression really happened."""
    return np.ones(len(log), bool) if log.made_up is None else ~log.made_up


def fingerprints(log: Impressions, time: float) -> Iterator[str]:
    """Tells apart the impressions at one time. Ids alone cannot, since they may repeat."""
    log = log.take(np.flatnonzero((micros(log.times) == time) & counted(log)))
    for index, reader in enumerate(readers(log, log.users)):
        rows = log.candidates[index]
        parts = [log.ids[index], reader, *sorted(log.articles.ids[rows[rows != UNKNOWN]])]
        yield hashlib.sha256("\0".join(map(str, parts)).encode(errors="replace")).hexdigest()[:16]


def blocks(log: Impressions) -> Iterator[tuple[Impressions, np.ndarray]]:
    """Runs of about `BLOCK` candidates in time order, each with its candidates' places in `log.candidates.flat()`."""
    lengths = log.candidates.lengths
    places = Ragged.from_lengths(np.empty(0), lengths)
    order = np.argsort(log.times, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(np.cumsum(lengths[order]) // BLOCK)) + 1):
        if len(rows):
            yield log.take(rows), places.take(rows).positions()


def of_lists(log: Impressions, slots: np.ndarray, shares: np.ndarray, clicks: bool) -> Records:
    """A visit per impression, with what it showed and what was clicked at that very time."""
    times, owners, real = micros(log.times), log.candidates.owners(), counted(log)
    clicked = log.labels.flat() if clicks else np.zeros(len(owners), bool)
    if log.click_times is not None:  # the later ones are among the lone clicks
        clicked &= log.click_times[log.candidates.positions()] <= log.times[owners]
    happened = (clicked | (not log.negatives_drawn)) & real[owners]
    exposure = (not log.negatives_drawn) / np.maximum(log.candidates.lengths, 1)

    events = np.zeros(len(owners), EVENT)
    events["time"], events["slots"], events["exposure"] = times[owners], slots, exposure[owners]
    events["clicked"], events["labelled"], events["affinity"][:, :SITE] = clicked, clicks, shares
    visits = np.zeros(len(log), VISIT)
    visits["time"], visits["shown"] = times, not log.negatives_drawn
    visits["size"] = np.bincount(owners[happened], minlength=len(log))
    return visits, readers(log, np.where(real, log.users, UNKNOWN)), events[happened]


def of_clicks(times: np.ndarray, names: np.ndarray, slots: np.ndarray) -> Records:
    """A visit per click, which shows nothing."""
    visits, events = np.zeros(len(times), VISIT), np.zeros(len(times), EVENT)
    visits["time"] = events["time"] = micros(times)
    visits["size"], events["slots"], events["clicked"] = 1, slots, True
    return visits, names, events


def merged(first: Records, second: Records) -> tuple[Records, np.ndarray]:
    """Both in time order, and the places of the second's visits. At equal times the first come first."""
    if not len(first[0]):
        return second, np.arange(len(second[0]))
    visits, names, events = map(np.concatenate, zip(first, second, strict=True))
    order = np.argsort(visits["time"], kind="stable")
    events = events[np.argsort(events["time"], kind="stable")]
    return (visits[order], names[order], events), np.flatnonzero(order >= len(first[0]))


def as_items(events: np.ndarray) -> np.ndarray:
    items = np.zeros(len(events), ITEM)
    items["slot"], items["clicked"] = events["slots"][:, ARTICLE], events["clicked"]
    return items
