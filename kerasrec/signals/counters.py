"""Decayed counts of what all readers were shown and clicked, per article, category, subcategory and for the site."""

from dataclasses import dataclass, field

import numpy as np
from numba import njit

HOUR = 3600e6
"""Times are microseconds held in floats, which is exact."""
HALF_LIVES = {"3m": HOUR / 20, "15m": HOUR / 4, "1h": HOUR, "6h": 6 * HOUR, "48h": 48 * HOUR}
HORIZON = 7 * 24 * HOUR
"""Whatever no event has touched for this long counts as never seen."""

VIEWS, EXPOSURE, CLICKS, LABELLED_EXPOSURE, AFFINITY = range(5)
"""The counts. A view's exposure is 1 / the length of its list. Its affinity is the share of the viewer's history."""
SITE = 3
"""The level above article, category and subcategory."""
BLANK_SLOT, SITE_SLOT = 0, 1
"""The row of whatever has no counts, which is never written, and the row that counts every event."""

_SPANS = tuple(HALF_LIVES.values())
COUNTER = np.dtype([("counts", "f8", (len(_SPANS), 5)), ("updated", "f8"), ("first_shown", "f8"), ("last_shown", "f8")])
EVENT = np.dtype(
    [("time", "f8"), ("slots", "i4", 4), ("affinity", "f4", 4), ("exposure", "f4"), ("clicked", "?"), ("labelled", "?")]
)
"""One candidate that was shown or clicked. A click without a view has no exposure."""
READING = np.dtype([("counts", "f4", (4, len(_SPANS), 5)), ("since_first_shown", "f8"), ("since_last_shown", "f8")])
"""What one candidate is told: counts by level, half-life and kind, and two times that are infinite for "never"."""


def _blank(count: int) -> np.ndarray:
    table = np.zeros(count, COUNTER)
    table["updated"] = table["first_shown"] = table["last_shown"] = -np.inf
    return table


@dataclass(eq=False)
class Counters:
    """A table with a row (a slot) per name, and the events that are too young to be counted yet."""

    slots: dict[str, int] = field(default_factory=lambda: {"": BLANK_SLOT, "site": SITE_SLOT})
    table: np.ndarray = field(default_factory=lambda: _blank(2))
    pending: np.ndarray = field(default_factory=lambda: np.zeros(0, EVENT))

    def find(self, names: np.ndarray, add: bool) -> np.ndarray:
        """The slots `(rows, 4)` of `level_names`. A new name gets a new slot with `add`, and the blank one without."""
        slots = np.full((len(names), 4), SITE_SLOT, np.int32)
        for level, column in enumerate(names.T):
            keys = [name and f"{level}:{name}" for name in column]
            slots[:, level] = [
                self.slots.setdefault(key, len(self.slots)) if add else self.slots.get(key, BLANK_SLOT) for key in keys
            ]
        if len(self.slots) > len(self.table):
            self.table = np.concatenate([self.table, _blank(len(self.slots) // 4 + len(self.slots) - len(self.table))])
        return slots

    def add(self, events: np.ndarray) -> None:
        self.pending = np.concatenate([self.pending, events])

    def advance(self, before: float) -> None:
        """Counts the events strictly older than `before`."""
        self.pending = self.pending[_count(self.table, self.pending, 0, before) :]

    def read(self, slots: np.ndarray, cutoffs: np.ndarray, advance: bool) -> np.ndarray:
        """A `READING` for each candidate, of the events strictly older than its cutoff. Cutoffs must not fall."""
        table = self.table
        if not advance:  # Count into a scratch table, in which only the rows that will be read need to be right.
            table = np.zeros(len(table), COUNTER)
            table[slots] = self.table[slots]
        readings = np.empty(len(slots), READING)
        counted = _read(table, self.pending, slots, cutoffs, readings)
        if advance:
            self.pending = self.pending[counted:]
        return readings

    def expire(self, cutoff: float) -> np.ndarray:
        """Drops the rows that no later reading can tell from blank ones, and returns each old slot's new number."""
        table = self.table[: len(self.slots)]
        keep = cutoff - table["updated"] <= HORIZON
        keep[[BLANK_SLOT, SITE_SLOT]] = keep[self.pending["slots"]] = True
        renumbered = np.where(keep, np.cumsum(keep) - 1, BLANK_SLOT)
        self.slots = {key: int(renumbered[slot]) for key, slot in self.slots.items() if keep[slot]}
        self.table = table[keep]
        self.pending["slots"] = renumbered[self.pending["slots"]]
        return renumbered


@njit(cache=True)
def _fade(elapsed: float, half_life: float) -> float:
    # Exactly zero past the horizon, so that it does not matter when an idle row is dropped.
    return 1.0 if elapsed == 0 else np.exp2(-elapsed / half_life) if elapsed <= HORIZON else 0.0


@njit(cache=True)
def _count(table: np.ndarray, events: np.ndarray, cursor: int, before: float) -> int:
    while cursor < len(events) and events[cursor]["time"] < before:
        event = events[cursor]
        time, exposure, shown = event["time"], event["exposure"], event["exposure"] > 0
        for level in range(4):
            if event["slots"][level] == BLANK_SLOT:
                continue
            counter = table[event["slots"][level]]
            counts = counter["counts"]
            for span in range(len(_SPANS)):
                fade = _fade(time - counter["updated"], _SPANS[span])
                for kind in range(5):
                    counts[span, kind] *= fade
                counts[span, VIEWS] += shown
                counts[span, EXPOSURE] += exposure
                counts[span, CLICKS] += event["clicked"]
                counts[span, LABELLED_EXPOSURE] += exposure * event["labelled"]
                counts[span, AFFINITY] += event["affinity"][level] * shown
            counter["updated"] = time
            if shown:
                if time - counter["last_shown"] > HORIZON:
                    counter["first_shown"] = time
                counter["last_shown"] = time
        cursor += 1
    return cursor


@njit(cache=True)
def _read(table: np.ndarray, events: np.ndarray, slots: np.ndarray, cutoffs: np.ndarray, readings: np.ndarray) -> int:
    cursor = 0
    for row in range(len(slots)):
        cutoff, reading = cutoffs[row], readings[row]
        cursor = _count(table, events, cursor, cutoff)
        for level in range(4):
            counter = table[slots[row, level]]
            for span in range(len(_SPANS)):
                fade = _fade(cutoff - counter["updated"], _SPANS[span])
                for kind in range(5):
                    reading["counts"][level, span, kind] = counter["counts"][span, kind] * fade
        article = table[slots[row, 0]]
        live = cutoff - article["last_shown"] <= HORIZON
        reading["since_first_shown"] = cutoff - article["first_shown"] if live else np.inf
        reading["since_last_shown"] = cutoff - article["last_shown"] if live else np.inf
    return cursor
