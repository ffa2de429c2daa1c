"""The unit that packs are filled with: one history, and the rows of candidates that are scored against it."""

from dataclasses import dataclass, replace

import numpy as np

from kerasrec.data.log import Impressions
from kerasrec.data.ragged import Ragged, ranges

EMPTY = -1
"""A slot with no candidate. Candidates that the catalogue lacks have the same value, and so take no part."""


@dataclass(frozen=True, eq=False)
class Groups:
    histories: Ragged
    users: np.ndarray
    """Each group's row in the model's user table."""
    rows: Ragged
    """Each group's rows of `columns`."""
    columns: dict[str, np.ndarray]
    """`candidates`, `(rows, slots)`, and whatever else belongs to a row."""

    def __len__(self) -> int:
        return len(self.users)


def history_order(impressions: Impressions, users: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The impressions sorted by user row and history, and for each impression a number that its equals share."""
    lengths = impressions.histories.lengths
    keys = np.stack([users, lengths, np.where(lengths > 0, impressions.histories.stops, 0)])
    order = np.lexsort(keys)
    numbers = np.empty(len(order), np.int64)
    numbers[order] = np.cumsum(np.diff(keys[:, order], prepend=-1).any(axis=0))
    return order, numbers


def group(
    histories: Ragged, users: np.ndarray, shared: np.ndarray, rows: Ragged, cap: int, columns: dict[str, np.ndarray]
) -> Groups:
    """Joins neighbouring items that have the same `shared` number, starting a new group after every `cap` rows.

    The other arguments describe the items, whose `rows` must be consecutive.
    """
    new = np.diff(shared, prepend=-1) != 0
    rows_before = rows.starts - np.maximum.accumulate(np.where(new, rows.starts, 0))
    firsts = np.flatnonzero(new | (np.diff(rows_before // cap, prepend=0) != 0))
    stops = np.append(rows.starts[firsts[1:]], rows.stops[-1:])
    return Groups(histories.take(firsts), users[firsts], Ragged(rows.values, rows.starts[firsts], stops), columns)


def row_runs(counts: np.ndarray) -> Ragged:
    """Consecutive row numbers, `counts` of them per item."""
    return Ragged.from_lengths(np.arange(counts.sum()), counts)


def whole_lists(
    impressions: Impressions, users: np.ndarray, order: np.ndarray, shared: np.ndarray, slots: int, cap: int
) -> Groups:
    """Every candidate of the impressions in `order`, each list cut into rows of `slots`.

    The column `lists` numbers the impressions, and `places` holds each slot's position in `candidates.flat()`.
    """
    all_lengths = impressions.candidates.lengths
    candidates, lengths = impressions.candidates.take(order), all_lengths[order]
    rows = row_runs(-(-lengths // slots))
    filled = ranges(rows.starts * slots, lengths)

    def in_rows(values: np.ndarray) -> np.ndarray:
        grid = np.full(len(rows.values) * slots, EMPTY, values.dtype)
        grid[filled] = values
        return grid.reshape(-1, slots)

    places = ranges((np.cumsum(all_lengths) - all_lengths)[order], lengths)
    columns = {"candidates": in_rows(candidates.flat()), "places": in_rows(places), "lists": rows.owners()}
    return group(impressions.histories.take(order), users[order], shared[order], rows, cap, columns)


def single_articles(articles: np.ndarray) -> Groups:
    """A group per article, with no history: what the news encoder alone needs."""
    nothing = np.zeros(len(articles), np.int32)
    no_history = Ragged.from_lengths(nothing[:0], nothing)
    return Groups(no_history, nothing, row_runs(nothing + 1), {"candidates": articles[:, None]})


def only_histories(histories: Ragged, users: np.ndarray) -> Groups:
    """A group per history, with no candidate: what a user encoder with one vector per history needs."""
    return replace(single_articles(np.full(len(users), EMPTY)), histories=histories, users=users)
