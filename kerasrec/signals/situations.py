"""Where a reader stands at a moment: their latest clicks, their visit and their context. None of it is delayed."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numba import njit

from kerasrec.data.log import Impressions
from kerasrec.signals.context import Context
from kerasrec.signals.counters import BLANK_SLOT, Counters
from kerasrec.signals.history import ARTICLE, CATEGORY, level_names
from kerasrec.signals.successors import RECENT, SITUATION
from kerasrec.signals.visits import MEMORY, MOST_VISITS, NONE, VISIT_GAP, Visits

_CONTEXT = "context"


@dataclass(frozen=True, eq=False)
class Situations:
    records: np.ndarray
    """A `SITUATION` for each reader."""
    categories: np.ndarray
    """The slots of the categories of their `recent` clicks."""
    ages: np.ndarray
    """The time since each of those, or infinity where there is none."""
    on_page: np.ndarray


def situations(
    log: Impressions, heads: np.ndarray, visits: Visits, counters: Counters, context: Context, add: bool
) -> Situations:
    """Each impression's history, then the later clicks in the visits from its head back, then the page being read.

    With `add`, sources that have no slot get one. A click with no time was just now.
    """
    latest, now = log.histories.last(RECENT), log.times.astype("datetime64[us]").astype(np.float64)
    owners, places = latest.owners(), latest.positions()
    codes, rows = pd.factorize(latest.values[places])
    slots = counters.find(level_names(log.articles, rows), add)[codes]
    ages = np.zeros(len(places))
    if log.history_times is not None:
        ages = np.fmax((log.times[owners] - log.history_times[places]) / np.timedelta64(1, "us"), 0)
    pages = context.pages(log) if context.page else np.full(len(log), "", object)
    stops, on_page = np.cumsum(latest.lengths), pages != ""
    last = np.append(log.articles.ids[rows], "")[np.append(codes, -1)[np.where(latest.lengths, stops - 1, -1)]]

    records, categories = np.zeros(len(log), SITUATION), np.zeros((len(log), RECENT), np.int32)
    since, stored = np.full((len(log), RECENT), np.inf), (visits.visits, visits.items, counters.categories)
    current = on_page, counters.named(ARTICLE, pages, add), pages == last
    _latest(now, heads, stored, (stops, slots, ages), current, records["recent"], categories, since)
    records["clicks"] = np.isfinite(since).sum(axis=1)
    kinds = counters.named(_CONTEXT, ["first click", "later click"], add)
    sources = [*records["recent"].T[:2], categories[:, 0], kinds[(since[:, 0] <= VISIT_GAP).astype(int)]]
    sources += [counters.named(_CONTEXT, names, add)[places] for names, places in context.names(log)]
    records["sources"][:, : len(sources)] = np.column_stack(sources)
    return Situations(records, categories, since, on_page)


@njit(cache=True)
def _latest(
    now: np.ndarray,
    heads: np.ndarray,
    stored: tuple,
    given: tuple,
    current: tuple,
    recent: np.ndarray,
    categories: np.ndarray,
    ages: np.ndarray,
) -> None:
    (visits, items, category_of), (stops, slots, given_ages), (on_page, pages, ends_history) = stored, given, current
    for row in range(len(now)):
        start, stop, index, size = stops[row - 1] if row else 0, stops[row], heads[row], 0
        newest = given_ages[stop - 1] if stop > start else np.inf
        for _ in range(MOST_VISITS):
            if index == NONE or now[row] - visits[index]["time"] >= min(newest, MEMORY):
                break
            visit = visits[index]
            age = now[row] - visit["time"]
            for place in range(visit["start"] + visit["size"] - 1, visit["start"] - 1, -1):
                slot = items[place]["slot"]
                if age > 0 and size < RECENT and items[place]["clicked"] and slot != BLANK_SLOT:
                    recent[row, size], categories[row, size], ages[row, size] = slot, category_of[slot], age
                    size += 1
            index = visit["previous"]
        was_last = recent[row, 0] == pages[row] if size else ends_history[row]
        for place in range(stop - 1, max(start, stop - RECENT + size) - 1, -1):
            recent[row, size], categories[row, size] = slots[place, ARTICLE], slots[place, CATEGORY]
            ages[row, size], size = given_ages[place], size + 1
        if on_page[row]:
            if not was_last:
                recent[row], categories[row] = np.roll(recent[row], 1), np.roll(categories[row], 1)
                ages[row], recent[row, 0], categories[row, 0] = np.roll(ages[row], 1), pages[row], BLANK_SLOT
            ages[row, 0] = 0
