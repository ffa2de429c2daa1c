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
    shown = np.full(len(log), not log.negatives_drawn) & (True if log.unshown is None else ~log.unshown)
    happened = (clicked | shown[owners]) & real[owners]
    exposure = shown / np.maximum(log.candidates.lengths, 1)

    events = np.zeros(len(owners), EVENT)
    events["time"], events["slots"], events["exposure"] = times[owners], slots, exposure[owners]
    events["clicked"], events["labelled"], events["affinity"][:, :SITE] = clicked, clicks, shares
    if (np.diff(owners[places := np.flatnonzero(clicked)]) == 0).any():  # a list's order must not become its clicks'
        ids = log.articles.ids[log.candidates.flat()[places]]
        events[places] = events[places[np.lexsort([ids.astype(str), owners[places]])]]
    visits = np.zeros(len(log), VISIT)
    visits["time"], visits["shown"] = times, shown
    visits["size"] = np.bincount(owners[happened], minlength=len(log))
    return visits, readers(log, np.where(real, log.users, UNKNOWN)), events[happened]


def lone_clicks(log: Impressions, rows: slice) -> Impressions:
    """Some of a log's lone clicks, as lists of one that nobody was shown."""
    lone = log.lone_clicks
    count = len(times := lone.times[rows])
    return Impressions(
        log.articles,
        np.full(count, "", object),
        times,
        log.user_ids,
        lone.users[rows],
        Ragged.from_lengths(lone.articles[:0], np.zeros(count, np.int64)),
        Ragged.from_lengths(lone.articles[rows], np.ones(count, np.int64)),
        np.ones(count, bool),
        negatives_drawn=True,
        attributes=lone.attributes.take(rows),
    )


def merged(parts: list[Records]) -> tuple[Records, np.ndarray]:
    """All in time order, and the place that each visit had among them. At equal times the earlier part comes first."""
    if len(parts) == 1:
        return parts[0], np.arange(len(parts[0][0]))
    visits, names, events = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(visits["time"], kind="stable")
    return (visits[order], names[order], events[np.argsort(events["time"], kind="stable")]), order


def as_items(events: np.ndarray) -> np.ndarray:
    items = np.zeros(len(events), ITEM)
    items["slot"], items["clicked"] = events["slots"][:, ARTICLE], events["clicked"]
    return items
