"""What is read after what: for each source, decayed counts of the articles that most often follow it.

A source is an article, a category, the start of a visit, or a value such as a device. It shares the counters' slots.
"""

from dataclasses import dataclass, field

import numpy as np
from numba import njit

from kerasrec.signals.counters import BLANK_SLOT, HALF_LIVES, HORIZON, HOUR
from kerasrec.signals.pending import Pending

SPANS = ("15m", "1h", "6h", "48h")
RECENT = 20
"""How many of a reader's latest clicks count as read together with the next."""
MOST_CONTEXT = 3
GROUPS = (
    *("after_last", "after_second_last", "after_category", "in_visit"),
    *(f"in_context_{number + 1}" for number in range(MOST_CONTEXT)),
    *("with_last_few", "with_recent"),
)
"""Each is an estimate of the next click. All but the last two have one source."""
SOURCES = len(GROUPS) - 2
_SECOND_LAST = GROUPS.index("after_second_last")

_WIDTH = 128  # successors kept for a source. A new one takes the place of the lightest.
_SMOOTHING = 4.0  # clicks
_NEXT, _LATER = range(2)
_HALF_LIVES = tuple(HALF_LIVES[span] for span in SPANS)
# A count is held as it would have stood at the start of an era, so a click changes one entry and not the whole row.
_ERA = 6 * HOUR

SITUATION = np.dtype([("sources", "i4", SOURCES), ("recent", "i4", RECENT), ("clicks", "i4")])
"""A reader before a click: the slot of each group's source, and those of the latest clicks, the last one first."""
CLICK = np.dtype([("time", "f8"), ("slot", "i4"), ("situation", SITUATION)])
SOURCE = np.dtype(
    [("updated", "f8"), ("first_click", "f8"), ("last_click", "f8"), ("size", "i4"), ("totals", "f4", (2, len(SPANS)))]
)


def _blank(count: int) -> np.ndarray:
    sources = np.zeros(count, SOURCE)
    sources["updated"] = sources["first_click"] = sources["last_click"] = -np.inf
    return sources


@dataclass(eq=False)
class Successors:
    sources: np.ndarray = field(default_factory=lambda: _blank(0))
    articles: np.ndarray = field(default_factory=lambda: np.zeros((0, _WIDTH), np.int32))
    counts: np.ndarray = field(default_factory=lambda: np.zeros((0, _WIDTH, 2, len(SPANS)), np.float32))
    pending: Pending = field(default_factory=lambda: Pending(np.zeros(0, CLICK)))

    @property
    def tables(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.sources, self.articles, self.counts

    @property
    def used(self) -> np.ndarray:
        """Which places of `articles` and `counts` hold a successor."""
        return np.arange(_WIDTH) < self.sources["size"][:, None]

    def reserve(self, slots: int) -> None:
        if (more := slots - len(self.sources)) > 0:
            self.sources = np.concatenate([self.sources, _blank(more)])
            self.articles, self.counts = (
                np.concatenate([x, np.zeros((more, *x.shape[1:]), x.dtype)]) for x in (self.articles, self.counts)
            )

    def advance(self, before: float) -> None:
        self.pending.drop(count_clicks(self.tables, self.pending.records, 0, before))

    def read(
        self, situations: np.ndarray, cutoffs: np.ndarray, lengths: np.ndarray, slots: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Advances to each impression's cutoff in turn, and estimates its next click.

        Returns:
            Each candidate's probability by `(GROUPS, SPANS)`; for each impression, what those of all articles add up
            to, which is less than 1 where clicks are few; and the times since each candidate's first and last click.
        """
        chances = np.zeros((len(slots), len(GROUPS), len(SPANS)), np.float32)
        masses, since = np.zeros((len(lengths), *chances.shape[1:]), np.float32), np.empty((len(slots), 2))
        asked = situations, cutoffs, np.cumsum(lengths), slots
        self.pending.drop(_read(self.tables, self.pending.records, asked, chances, masses, since))
        return chances, masses, since

    def in_use(self, cutoff: float) -> np.ndarray:
        """Whether a later reading may need each slot."""
        used, waiting = cutoff - self.sources["updated"] <= HORIZON, self.pending.records["situation"]
        used[self.articles[self.used & used[:, None]]] = True
        used[waiting["sources"]] = used[waiting["recent"]] = True
        return used

    def keep(self, slots: np.ndarray, renumbered: np.ndarray) -> None:
        """Drops the other slots."""
        self.sources, self.articles, self.counts = (
            self.sources[slots],
            renumbered[self.articles[slots]],
            self.counts[slots],
        )
        waiting = self.pending.records
        for column in waiting["slot"], waiting["situation"]["sources"], waiting["situation"]["recent"]:
            column[:] = renumbered[column]


@njit(cache=True)
def count_clicks(tables: tuple, clicks: np.ndarray, cursor: int, before: float) -> int:
    worth = np.empty(len(SPANS), np.float32)
    while cursor < len(clicks) and clicks[cursor]["time"] < before:
        time, slot, situation = clicks[cursor]["time"], clicks[cursor]["slot"], clicks[cursor]["situation"]
        own = tables[0][slot]
        if time - own["last_click"] > HORIZON:
            own["first_click"] = time
        own["last_click"] = time
        for span in range(len(SPANS)):
            worth[span] = np.exp2(time % _ERA / _HALF_LIVES[span])
        for group in range(SOURCES):
            if group != _SECOND_LAST:  # it is only read, as if it had been the last
                _add(tables, situation["sources"][group], _NEXT, slot, time, worth)
        for source in situation["recent"]:
            _add(tables, source, _LATER, slot, time, worth)
        cursor += 1
    return cursor


@njit(cache=True, inline="always")
def _add(tables: tuple, slot: int, kind: int, article: int, time: float, worth: np.ndarray) -> None:
    if slot != BLANK_SLOT:
        source, articles, counts = tables[0][slot], tables[1][slot], tables[2][slot]
        if time - source["updated"] > HORIZON:
            source["size"] = 0
            source["totals"][:] = 0
        elif time // _ERA > source["updated"] // _ERA:
            eras = time // _ERA - source["updated"] // _ERA
            for span in range(len(SPANS)):
                fade = np.exp2(-eras * _ERA / _HALF_LIVES[span])
                counts[: source["size"], :, span] *= fade
                source["totals"][:, span] *= fade
        place = 0
        while place < source["size"] and articles[place] != article:
            place += 1
        if place == source["size"]:
            place = _lightest(counts, source["totals"]) if place == _WIDTH else place
            source["size"], articles[place] = max(source["size"], place + 1), article
            counts[place] = 0
        for span in range(len(SPANS)):
            counts[place, kind, span] += worth[span]
            source["totals"][kind, span] += worth[span]
        source["updated"] = time


@njit(cache=True, fastmath=True)
def _lightest(counts: np.ndarray, totals: np.ndarray) -> int:
    """The entry whose shares add up to least."""
    entries, scales = counts.reshape(_WIDTH, 2 * len(SPANS)), (1 / (totals + np.float32(1))).reshape(2 * len(SPANS))
    least, found = np.float32(1e30), 0
    for place in range(_WIDTH):
        weight = np.float32(0)
        for column in range(2 * len(SPANS)):
            weight += entries[place, column] * scales[column]
        if weight < least:
            least, found = weight, place
    return found


@njit(cache=True)
def term(situation: np.ndarray, number: int) -> tuple[int, int, int, float]:
    """The group, source, kind of count and weight of one of the `TERMS` that make up a situation's estimates."""
    if number < SOURCES:
        return number, situation["sources"][number], _NEXT, 1.0
    back = (number - SOURCES) % RECENT
    if number < SOURCES + RECENT:
        return SOURCES, situation["recent"][back] if back < 5 else BLANK_SLOT, _LATER, 0.5 ** (back + 1)
    return SOURCES + 1, situation["recent"][back], _LATER, 1 / np.maximum(situation["clicks"], 1)


TERMS = SOURCES + 2 * RECENT


@njit(cache=True)
def scale(source: np.ndarray, kind: int, span: int, cutoff: float) -> float:
    """What turns a source's counts into smoothed probabilities."""
    if cutoff - source["updated"] > HORIZON:
        return 0.0
    fade = np.exp2((source["updated"] // _ERA * _ERA - cutoff) / _HALF_LIVES[span])
    return fade / (source["totals"][kind, span] * fade + _SMOOTHING)


@njit(cache=True)
def _read(
    tables: tuple, clicks: np.ndarray, asked: tuple, chances: np.ndarray, masses: np.ndarray, since: np.ndarray
) -> int:
    (sources, articles, counts), (situations, cutoffs, stops, slots) = tables, asked
    rows, scales = np.full(len(sources), -1, np.int32), np.empty(len(SPANS), np.float32)
    cursor = start = 0
    for impression in range(len(stops)):
        cutoff, stop = cutoffs[impression], stops[impression]
        cursor = count_clicks(tables, clicks, cursor, cutoff)
        for row in range(start, stop):
            rows[slots[row]] = row
        rows[BLANK_SLOT] = -1
        for number in range(TERMS):
            group, slot, kind, weight = term(situations[impression], number)
            if slot == BLANK_SLOT:
                continue
            for span in range(len(SPANS)):
                scales[span] = weight * scale(sources[slot], kind, span, cutoff)
                masses[impression, group, span] += scales[span] * sources[slot]["totals"][kind, span]
            for place in range(sources[slot]["size"]):
                row = rows[articles[slot, place]]
                if row >= start:
                    for span in range(len(SPANS)):
                        chances[row, group, span] += scales[span] * counts[slot, place, kind, span]
        for row in range(start, stop):
            own = sources[slots[row]]
            live = cutoff - own["last_click"] <= HORIZON
            since[row, 0] = cutoff - own["first_click"] if live else np.inf
            since[row, 1] = cutoff - own["last_click"] if live else np.inf
            if rows[slots[row]] > row:  # a candidate that is listed twice was tallied in its last place
                chances[row] = chances[rows[slots[row]]]
        start = stop
    return cursor
