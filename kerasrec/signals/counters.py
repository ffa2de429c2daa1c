"""Decayed counts of what all readers were shown and clicked, per article, category, subcategory and for the site."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import count, filterfalse, repeat

import numpy as np
from numba import njit

from kerasrec.signals.pending import Pending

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


_NEWEST = -1
CHARTS = (
    *((list(HALF_LIVES).index(span), CLICKS) for span in ("15m", "1h", "6h", "48h")),
    *((list(HALF_LIVES).index(span), EXPOSURE) for span in ("15m", "6h")),
    (0, _NEWEST),
)
"""The half-life and the count by which each chart holds the top articles. The last has those that came up latest."""
_CHART_LENGTH = 128
ENTRY = np.dtype([("key", "f8"), ("slot", "i8")])
"""All counts fade alike, so an article's key changes only with its own events. A chart rises to its end."""


def _blank(rows: int) -> np.ndarray:
    table = np.zeros(rows, COUNTER)
    table["updated"] = table["first_shown"] = table["last_shown"] = -np.inf
    return table


def _blank_charts() -> np.ndarray:
    return np.full((len(CHARTS), _CHART_LENGTH), np.array((-np.inf, BLANK_SLOT), ENTRY))


@dataclass(eq=False)
class Counters:
    """A table with a row (a slot) per name, and the events that are too young to be counted yet."""

    slots: dict[str, int] = field(default_factory=lambda: {"": BLANK_SLOT, "site": SITE_SLOT})
    table: np.ndarray = field(default_factory=lambda: _blank(2))
    pending: Pending = field(default_factory=lambda: Pending(np.zeros(0, EVENT)))
    categories: np.ndarray = field(default_factory=lambda: np.zeros(2, np.int32))
    """The slot of each article's category."""
    charts: np.ndarray = field(default_factory=_blank_charts)
    _names: list[str] = field(default_factory=list)

    @property
    def tables(self) -> tuple[np.ndarray, np.ndarray]:
        return self.table, self.charts

    def named(self, level: int | str, names: Iterable[str], add: bool) -> np.ndarray:
        """The slots of some names. A new name gets a new slot with `add`, and the blank one without."""
        keys, known = [name and f"{level}:{name}" for name in names], self.slots
        if add:
            known.update(zip(dict.fromkeys(filterfalse(known.__contains__, keys)), count(len(known))))
        if (more := len(known) - len(self.table)) > 0:
            self.table = np.concatenate([self.table, _blank(more + len(known) // 4)])
            self.categories = np.pad(self.categories, (0, len(self.table) - len(self.categories)))
        return np.fromiter(map(known.get, keys, repeat(BLANK_SLOT)), np.int32, len(keys))

    def find(self, names: np.ndarray, add: bool) -> np.ndarray:
        """The slots `(rows, 4)` of `level_names`."""
        slots = np.full((len(names), 4), SITE_SLOT, np.int32)
        for level, column in enumerate(names.T):
            slots[:, level] = self.named(level, column, add)
        if add:
            self.categories[slots[:, 0]] = slots[:, 1]
        return slots

    def names(self, slots: np.ndarray) -> list[str]:
        """Without their levels."""
        if len(self._names) != len(self.slots):
            self._names += [key.partition(":")[2] for key in list(self.slots)[len(self._names) :]]
        return [self._names[slot] for slot in slots.tolist()]

    def advance(self, before: float) -> None:
        """Counts the events strictly older than `before`."""
        self.pending.drop(count_events(self.tables, self.pending.records, 0, before))

    def read(self, slots: np.ndarray, cutoffs: np.ndarray) -> np.ndarray:
        """Advances to each candidate's cutoff in turn, and gives it a `READING`."""
        readings = np.empty(len(slots), READING)
        self.pending.drop(_read(self.tables, self.pending.records, slots, cutoffs, readings))
        return readings

    def in_use(self, cutoff: float) -> np.ndarray:
        """Whether a later reading can tell each row from a blank one."""
        used = cutoff - self.table["updated"] <= HORIZON
        used[[BLANK_SLOT, SITE_SLOT]] = used[self.pending.records["slots"]] = True
        return used

    def keep(self, slots: np.ndarray, renumbered: np.ndarray) -> None:
        """Drops the other slots."""
        keys = list(self.slots)
        self.slots, self._names = {keys[slot]: new for new, slot in enumerate(slots.tolist())}, []
        self.table, self.categories = self.table[slots], renumbered[self.categories[slots]]
        for column in self.pending.records["slots"], self.charts["slot"]:
            column[:] = renumbered[column]

    def fill_charts(self) -> None:
        """From the table alone, for a file that has none."""
        for key, slot in self.slots.items():
            if key.startswith("0:"):
                _chart(self.charts, self.table, slot, True, True, self.table[slot]["first_shown"])


@njit(cache=True)
def _fade(elapsed: float, half_life: float) -> float:
    # Exactly zero past the horizon, so that it does not matter when an idle row is dropped.
    return 1.0 if elapsed == 0 else np.exp2(-elapsed / half_life) if elapsed <= HORIZON else 0.0


@njit(cache=True)
def faded(counter: np.ndarray, span: int, kind: int, time: float) -> float:
    return counter["counts"][span, kind] * _fade(time - counter["updated"], _SPANS[span])


@njit(cache=True)
def count_events(tables: tuple, events: np.ndarray, cursor: int, before: float) -> int:
    table, charts = tables
    while cursor < len(events) and events[cursor]["time"] < before:
        event = events[cursor]
        time, exposure, shown, article = event["time"], event["exposure"], event["exposure"] > 0, event["slots"][0]
        came_up = time if time - table[article]["updated"] > HORIZON else -np.inf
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
        if article != BLANK_SLOT:
            _chart(charts, table, article, shown, event["clicked"], came_up)
        cursor += 1
    return cursor


@njit(cache=True)
def _chart(charts: np.ndarray, table: np.ndarray, slot: int, shown: bool, clicked: bool, came_up: float) -> None:
    for number in range(len(CHARTS)):
        span, kind = CHARTS[number]
        key = came_up if kind == _NEWEST else -np.inf
        if (kind == CLICKS and clicked) or (kind == EXPOSURE and shown):
            key = np.log2(table[slot]["counts"][span, kind]) * _SPANS[span] + table[slot]["updated"]
        if key > charts[number, 0]["key"]:
            place = _CHART_LENGTH - 1
            while place and charts[number, place]["slot"] != slot:
                place -= 1
            while place + 1 < _CHART_LENGTH and charts[number, place + 1]["key"] < key:
                charts[number, place], place = charts[number, place + 1], place + 1
            charts[number, place]["key"], charts[number, place]["slot"] = key, slot


@njit(cache=True)
def _read(tables: tuple, events: np.ndarray, slots: np.ndarray, cutoffs: np.ndarray, readings: np.ndarray) -> int:
    table, cursor = tables[0], 0
    for row in range(len(slots)):
        cutoff, reading = cutoffs[row], readings[row]
        if not row or cutoff > cutoffs[row - 1]:
            cursor = count_events(tables, events, cursor, cutoff)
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
