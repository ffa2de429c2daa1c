"""Which rows form a list, and which list a click labels."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from kerasrec.data.log import UNKNOWN
from kerasrec.reading.kinds import CLICK, CLICKED_VIEW, LONE_CLICK, VIEW
from kerasrec.reading.rows import PARTS, Rows

LONGEST_PAUSE = np.timedelta64(1, "h")
"""Rows of one reader and impression id belong together unless they are further apart. Some logs reuse their ids."""


class Groups(NamedTuple):
    """Some rows in their order, and the group of each. Groups are numbered in the order of their first rows."""

    rows: np.ndarray
    numbers: np.ndarray

    def take(self, keep: np.ndarray) -> Groups:
        return Groups(self.rows[keep], self.numbers[keep])

    def firsts(self) -> np.ndarray:
        """Each group's first row."""
        return self.rows[np.diff(np.maximum.accumulate(self.numbers), prepend=-1) > 0]

    def distinct(self, rows: Rows) -> Groups:
        """Without the rows that repeat an article in their group."""
        pairs = self.numbers * len(rows.item_ids) + rows.items[self.rows]
        return self.take(np.sort(np.unique(pairs, return_index=True)[1]))


def group(rows: Rows, members: np.ndarray) -> Groups:
    """Groups the rows of one reader and impression id. Without an id, they must also have one time."""
    times, keys = rows.times[members], _owners(rows, members) * len(PARTS) + rows.parts[members]
    opens = _changes(times) | _changes(keys)
    runs = np.flatnonzero(opens)
    listed = np.flatnonzero(rows.lists[members[runs]] != UNKNOWN)
    listed = listed[np.argsort(keys[runs[listed]], kind="stable")]
    leads = _changes(keys[runs[listed]])
    leads[1:] |= np.diff(times[runs[listed]]) > LONGEST_PAUSE
    leaders = np.arange(len(runs))
    leaders[listed] = listed[leads][np.cumsum(leads) - 1]
    numbers = np.cumsum(leaders == np.arange(len(runs))) - 1
    return Groups(members, numbers[leaders][np.cumsum(opens) - 1])


def find_lists(rows: Rows) -> Groups:
    """The rows that say what was shown, by list. A group of clicks is a list only if it cannot be anything else."""
    groups = group(rows, np.flatnonzero(rows.kinds != LONE_CLICK))
    kinds, owners = rows.kinds[groups.rows], _owners(rows, groups.rows)
    at_start = rows.times[groups.rows] == rows.times[groups.firsts()][groups.numbers]
    is_list = np.bincount(groups.numbers, kinds <= VIEW) > 0
    # Several clicks at one time, with an id that no view has: every article of that list was clicked.
    lone = at_start & ~is_list[groups.numbers] & (rows.lists[groups.rows] != UNKNOWN)
    lone[lone] = ~pd.Series(owners[lone]).isin(owners[kinds <= VIEW])
    is_list |= np.bincount(groups.take(lone).distinct(rows).numbers, minlength=len(is_list)) > 1
    inside = is_list[groups.numbers] & (at_start | (kinds != CLICK))
    doubtful = inside & (kinds == CLICK) & (rows.lists[groups.rows] == UNKNOWN)
    if doubtful.any() and _clicks_have_views(rows, groups.rows, doubtful):
        inside &= ~doubtful  # the next page's list may be shown in the very second of a click
    members, numbers = groups.take(inside)
    return Groups(members, (np.cumsum(is_list) - 1)[numbers])


def _clicks_have_views(rows: Rows, members: np.ndarray, doubtful: np.ndarray) -> bool:
    """Whether the log gives a clicked article a view too, or writes the click in its place.

    The `doubtful` clicks have the time of a list. Those that follow no view speak for the second way, and the other
    clicks that do follow one for the first.
    """
    kinds, times = rows.kinds[members], rows.times[members]
    pairs = rows.users[members].astype(np.int64) * len(rows.item_ids) + rows.items[members]
    first_views = pd.Series(times[kinds == VIEW]).groupby(pairs[kinds == VIEW]).min()
    viewed = first_views.reindex(pairs).to_numpy() <= times
    return bool(np.sum(viewed & ~doubtful & (kinds == CLICK)) > np.sum(doubtful & ~viewed))


def attribute(rows: Rows, lists: Groups, shown: np.ndarray, shown_at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows of the clicks that count, and the place in `shown` that each labels, or `UNKNOWN` for a page view.

    Args:
        rows: The log.
        lists: What `find_lists` gave.
        shown: A row for each candidate, list after list.
        shown_at: The time of each one's list.
    """
    clicks = np.flatnonzero(rows.kinds >= CLICKED_VIEW)
    both = np.r_[shown, clicks]

    def latest(owners: np.ndarray) -> np.ndarray:
        """The latest candidate, at each click's time, with the same article and owner."""
        keys = pd.factorize(owners)[0] * len(rows.item_ids) + rows.items[both]
        left = pd.DataFrame({"time": rows.times[clicks], "key": keys[len(shown) :]})
        right = pd.DataFrame({"time": shown_at, "key": keys[: len(shown)], "place": np.arange(len(shown))})
        return pd.merge_asof(left, right, on="time", by="key")["place"].fillna(UNKNOWN).to_numpy(np.int64)

    names_list = (rows.lists[clicks] != UNKNOWN) | np.isin(clicks, lists.rows, kind="table")
    by_list = np.where(names_list, latest(_owners(rows, both)), UNKNOWN)
    places = np.where((by_list == UNKNOWN) & (rows.users[clicks] != UNKNOWN), latest(rows.users[both]), by_list)

    # A candidate's first click labels it. What soon follows is the same reading, such as the page view that it led to.
    _, first, inverse = np.unique(places, return_index=True, return_inverse=True)
    labels = (places != UNKNOWN) & (first[inverse] == np.arange(len(clicks)))
    pages = (places == UNKNOWN) | (rows.times[clicks] - rows.times[clicks[first[inverse]]] > LONGEST_PAUSE)
    kept = labels | np.isin(clicks, group(rows, clicks[pages]).distinct(rows).rows, kind="table")
    return clicks[kept], np.where(labels, places, UNKNOWN)[kept]


def _owners(rows: Rows, members: np.ndarray) -> np.ndarray:
    """A number for each pair of reader and impression id."""
    return rows.users[members].astype(np.int64) * (len(rows.list_ids) + 1) + rows.lists[members]


def _changes(values: np.ndarray) -> np.ndarray:
    changes = np.ones(len(values), bool)
    changes[1:] = values[1:] != values[:-1]
    return changes
