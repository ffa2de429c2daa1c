"""What each known reader was lately shown and clicked. A visit is one of the reader's impressions."""

from dataclasses import dataclass, field

import numpy as np
from numba import njit

from kerasrec.signals.counters import BLANK_SLOT, HOUR

MEMORY = 24 * HOUR
"""How long a visit is remembered."""
MOST_VISITS = 100
"""How many of a reader's visits are read, so that a robot cannot slow a request down."""
VISIT_GAP = HOUR / 2
"""After a longer pause, a reader has come back. Until then, their views of an article count once."""
NONE = -1

VISIT = np.dtype([("time", "f8"), ("previous", "i8"), ("start", "i8"), ("size", "i8"), ("shown", "?")])
"""`previous` is the same reader's visit before this one. `start` and `size` mark its part of the items."""
ITEM = np.dtype([("slot", "i4"), ("clicked", "?")])
RECALL = np.dtype([(name, "f8") for name in ("views", "clicks", "since_shown", "away")])
"""What one candidate is told. The two times are infinite for "never"."""


@dataclass(eq=False)
class Visits:
    """All readers' visits in time order, in flat arrays that have room to grow. Each reader's are chained."""

    latest: dict[str, int] = field(default_factory=dict)
    visits: np.ndarray = field(default_factory=lambda: np.zeros(0, VISIT))
    items: np.ndarray = field(default_factory=lambda: np.zeros(0, ITEM))
    count: int = 0

    def find(self, readers: np.ndarray) -> np.ndarray:
        """The latest visit of each reader."""
        return np.array([self.latest.get(reader, NONE) for reader in readers], np.int64)

    def add(self, readers: np.ndarray, visits: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Appends visits, filling in their `previous` and `start`, and returns `previous`."""
        previous = np.empty(len(readers), np.int64)
        for index, reader in enumerate(readers):
            previous[index] = self.latest.get(reader, NONE)
            self.latest[reader] = self.count + index
        used = int(self.visits["start"][self.count - 1] + self.visits["size"][self.count - 1]) if self.count else 0
        visits["previous"], visits["start"] = previous, used + np.cumsum(visits["size"]) - visits["size"]
        self.visits, self.items = _append(self.visits, self.count, visits), _append(self.items, used, items)
        self.count += len(visits)
        return previous

    def read(self, heads: np.ndarray, cutoffs: np.ndarray, lengths: np.ndarray, slots: np.ndarray) -> np.ndarray:
        """A `RECALL` for each candidate, from the visits before each impression's cutoff, going back from its head."""
        recalls = np.zeros(len(slots), RECALL)
        recalls["since_shown"] = recalls["away"] = np.inf
        place = np.full(slots.max(initial=0) + 1, NONE)
        _recall(self.visits, self.items, heads, cutoffs, np.cumsum(lengths), slots, place, recalls)
        return recalls

    def repeats(self, count: int) -> np.ndarray:
        """`(2, items)`: whether each item of the latest `count` visits repeats a view, and a click, of its reader."""
        visits = self.visits[: self.count]
        items = self.items[visits["start"][-count] :][: visits["size"][-count:].sum()]
        found, place = np.zeros((2, len(items)), bool), np.full((2, items["slot"].max(initial=0) + 1), NONE)
        _find_repeats(visits, self.items, self.count - count, place, found)
        return found

    def forget(self, reader: str) -> None:
        keep = np.ones(self.count, bool)
        visit = self.latest.get(reader, NONE)
        while visit != NONE:
            keep[visit] = False
            visit = self.visits["previous"][visit]
        self._keep(keep)

    def expire(self, cutoff: float, renumbered: np.ndarray) -> None:
        """Drops the visits that no later cutoff can see, and follows the counters' new slot numbers."""
        self._keep(cutoff - self.visits["time"][: self.count] <= MEMORY)
        self.items["slot"] = renumbered[self.items["slot"]]

    def _keep(self, keep: np.ndarray) -> None:
        renumbered = np.append(np.where(keep, np.cumsum(keep) - 1, NONE), NONE)  # The last entry maps NONE to itself.
        visits = self.visits[: self.count][keep]
        sizes = self.visits["size"][: self.count]
        self.items = self.items[: sizes.sum()][np.repeat(keep, sizes)]
        visits["previous"], visits["start"] = renumbered[visits["previous"]], np.cumsum(visits["size"]) - visits["size"]
        moved = renumbered.tolist()
        self.latest = {reader: moved[visit] for reader, visit in self.latest.items() if moved[visit] != NONE}
        self.visits, self.count = visits, len(visits)


def _append(buffer: np.ndarray, used: int, new: np.ndarray) -> np.ndarray:
    needed = used + len(new)
    if needed > len(buffer):
        buffer = np.concatenate([buffer[:used], np.zeros(len(new) + needed // 4, buffer.dtype)])
    buffer[used:needed] = new
    return buffer


@njit(cache=True)
def _find_repeats(visits: np.ndarray, items: np.ndarray, first: int, place: np.ndarray, found: np.ndarray) -> None:
    offset = visits[first]["start"]
    for number in range(first, len(visits)):
        visit = visits[number]
        index, start = visit["previous"], visit["start"]
        for position in range(start, start + visit["size"]):  # a list may hold an article twice
            slot = items[position]["slot"]
            for kind in range(1 + items[position]["clicked"] if slot != BLANK_SLOT else 0):
                if place[kind, slot] >= start:
                    found[kind, place[kind, slot] - offset] = True
                place[kind, slot] = position
        for _ in range(MOST_VISITS):
            if index == NONE or visit["time"] - visits[index]["time"] > MEMORY:
                break
            earlier = visits[index]
            just_shown = earlier["shown"] and visit["time"] - earlier["time"] <= VISIT_GAP
            for position in range(earlier["start"], earlier["start"] + earlier["size"]):
                slot = items[position]["slot"]
                for kind in range(1 - just_shown, 1 + items[position]["clicked"]):
                    if slot < place.shape[1] and place[kind, slot] >= start:
                        found[kind, place[kind, slot] - offset] = True
            index = earlier["previous"]


@njit(cache=True)
def _recall(
    visits: np.ndarray,
    items: np.ndarray,
    heads: np.ndarray,
    cutoffs: np.ndarray,
    stops: np.ndarray,
    slots: np.ndarray,
    place: np.ndarray,
    recalls: np.ndarray,
) -> None:
    start = 0
    for impression in range(len(heads)):
        stop, index, seen, away = stops[impression], heads[impression], 0, np.inf
        for row in range(start, stop):
            place[slots[row]] = row
        while index != NONE and seen < MOST_VISITS and cutoffs[impression] - visits[index]["time"] <= MEMORY:
            visit = visits[index]
            index, elapsed = visit["previous"], cutoffs[impression] - visit["time"]
            if elapsed <= 0:
                continue
            seen, away = seen + 1, min(away, elapsed)
            for position in range(visit["start"], visit["start"] + visit["size"]):
                slot = items[position]["slot"]
                if slot != BLANK_SLOT and slot < len(place) and place[slot] >= start:
                    recall = recalls[place[slot]]
                    recall["clicks"] += items[position]["clicked"]
                    if visit["shown"]:
                        recall["views"] += 1
                        recall["since_shown"] = min(recall["since_shown"], elapsed)
        for row in range(start, stop):
            recalls[row] = recalls[place[slots[row]]]  # A candidate that is listed twice was tallied in one place.
            recalls[row]["away"] = away
        start = stop
