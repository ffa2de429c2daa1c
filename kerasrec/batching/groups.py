"""The unit that packs are filled with: one history, and the rows of candidates that are scored against it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from kerasrec.data.ragged import Ragged, ranges
from kerasrec.features.encoded import Requests

EMPTY = -1
"""A slot with no candidate. Candidates that the catalogue lacks have the same value, and so take no part."""

Extras = Callable[[np.ndarray], dict[str, np.ndarray]]


@dataclass(frozen=True, eq=False)
class Groups:
    requests: Requests
    impressions: np.ndarray
    """Each group's row of `requests`."""
    rows: Ragged
    """Each group's rows of `candidates`."""
    candidates: np.ndarray
    """`(rows, slots)`."""
    extras: Extras = lambda rows: {}
    """Gives what else belongs to some rows, such as their labels."""

    def __len__(self) -> int:
        return len(self.impressions)

    def histories(self, chosen: np.ndarray | slice = slice(None)) -> Ragged:
        return self.requests.histories.take(self.impressions[chosen])


def group(
    requests: Requests, owners: np.ndarray, shared: np.ndarray, cap: int, candidates: np.ndarray, extras: Extras
) -> Groups:
    """Joins up to `cap` neighbouring rows whose impressions, `owners`, have the same `shared` number."""
    rows = np.arange(len(owners))
    run_starts = np.maximum.accumulate(np.where(np.diff(shared[owners], prepend=-1) != 0, rows, 0))
    firsts = np.flatnonzero((rows - run_starts) % cap == 0)
    return Groups(requests, owners[firsts], Ragged(rows, firsts, np.r_[firsts[1:], len(rows)]), candidates, extras)


def in_rows(lists: Ragged, slots: int) -> tuple[np.ndarray, np.ndarray]:
    """Cuts lists into rows of `slots`. Gives a slot's position in `lists.values` or `EMPTY`, and each row's list."""
    counts = -(-lists.lengths // slots)
    places = np.full(counts.sum() * slots, EMPTY)
    places[ranges((np.cumsum(counts) - counts) * slots, lists.lengths)] = lists.positions()
    return places.reshape(-1, slots), np.repeat(np.arange(len(lists)), counts)


def at(values: np.ndarray, places: np.ndarray, fill: int) -> np.ndarray:
    found = values[places]
    found[places == EMPTY] = fill
    return found


def single_articles(articles: np.ndarray) -> Groups:
    """A group per article, with no history: what the news encoder alone needs."""
    nobody, each = Requests(Ragged.from_rows([[]])), np.arange(len(articles))
    return Groups(nobody, 0 * each, Ragged(each, each, each + 1), articles[:, None])


def only_histories(requests: Requests, impressions: np.ndarray) -> Groups:
    """A group per history, with no candidate: what the user encoder alone needs."""
    each = np.arange(len(impressions))
    return Groups(requests, impressions, Ragged(each, each, each + 1), np.full((len(each), 1), EMPTY))
