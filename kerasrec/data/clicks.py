"""A log as the next-click task sees it: one row for each click."""

from dataclasses import replace

import numpy as np
import pandas as pd

from kerasrec.data.attributes import Attributes
from kerasrec.data.histories import Histories
from kerasrec.data.log import UNKNOWN, Impressions
from kerasrec.data.ragged import Ragged, slices


def clicks_of(log: Impressions) -> Impressions:
    """Each click on a known article in the log, or page view in its span, in time order and at its own time.

    A row's one candidate is the clicked article. Its history holds all of the reader's strictly earlier clicks, also
    where the files give one history for a whole split.
    """
    every = _clicks(log.whole)
    histories = Histories(*_with_given_histories(log.whole, *every[1:]))
    owners, users, times, articles = every if log is log.whole else _clicks(log)
    end = times.max(initial=log.times.max()) if log.times.max() == log.whole.times.max() else log.times.max()
    kept = (articles != UNKNOWN) & ((owners < len(log)) | ((log.times.min() <= times) & (times <= end)))
    owners, users, times, articles = owners[kept], users[kept], times[kept], articles[kept]
    return replace(
        log,
        ids=np.append(log.ids, "")[np.minimum(owners, len(log))],
        times=times,
        users=users,
        histories=histories.before(users, times),
        history_times=None if log.history_times is None else histories.times,
        candidates=Ragged.from_lengths(articles, np.ones(len(articles), np.int64)),
        clicked=np.ones(len(articles), bool),
        attributes=Attributes.joined([(part.attributes, len(part)) for part in (log, log.lone_clicks)]).take(owners),
        click_times=None,
        made_up=None,
        part_of=None,
        previous=None,
    )


def _clicks(log: Impressions) -> tuple[np.ndarray, ...]:
    """The row, reader, time and article of the log's clicks and of all lone ones, whose rows follow the log's."""
    found = []
    for rows in slices(len(log)):
        labels = log.labels.take(rows)
        found.append((rows.start + labels.owners()[labels.flat()], labels.positions()[labels.flat()]))
    (owners, places), lone = map(np.concatenate, zip(*found, strict=True)), log.lone_clicks
    columns = (
        np.r_[owners, len(log) + np.arange(len(lone))],
        np.r_[log.users[owners], lone.users],
        np.r_[log.times[owners] if log.click_times is None else log.click_times[places], lone.times],
        np.r_[log.candidates.values[places], lone.articles],
    )
    order = np.argsort(columns[2], kind="stable")
    if log.click_times is not None:  # a late click is both a label and a lone click
        order = order[~pd.DataFrame(dict(enumerate(columns[1:]))).duplicated().to_numpy()[order]]
    return tuple(column[order] for column in columns)


def _with_given_histories(
    log: Impressions, users: np.ndarray, times: np.ndarray, articles: np.ndarray
) -> tuple[np.ndarray, ...]:
    """The clicks, after those from before the log that the files list for each reader."""
    if log.format == "events":  # its histories are made of its own clicks
        return users, times, articles
    readers, firsts = np.unique(log.users, return_index=True)
    given = log.histories.take(firsts)
    places = given.positions()
    when = np.full(len(places), "NaT", times.dtype) if log.history_times is None else log.history_times[places]
    columns = np.r_[readers[given.owners()], users], np.r_[when, times], np.r_[given.flat(), articles]
    order = np.argsort(columns[1].view(np.int64), kind="stable")
    return tuple(column[order] for column in columns)
