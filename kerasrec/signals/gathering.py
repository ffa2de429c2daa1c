"""The articles that a reader is likely to click next, from the counters' charts and the successors of their clicks."""

import numpy as np
from numba import njit

from kerasrec.data.ragged import Ragged
from kerasrec.signals.counters import BLANK_SLOT, CHARTS, HOUR, SITE_SLOT, Counters, count_events, faded
from kerasrec.signals.successors import SPANS, TERMS, Successors, count_clicks, scale, term

_SHORT, _LONG = SPANS.index("1h"), SPANS.index("6h")
_FADED = 1e-6


def gather(
    counters: Counters, successors: Successors, situations: np.ndarray, cutoffs: np.ndarray, count: int
) -> Ragged:
    """Advances to each cutoff in turn, and gives up to `count` slots, the likeliest first.

    Every source is an estimate of the next click, and their plain sum decides. It only has to keep the right articles.
    """
    found, lengths = np.empty(len(cutoffs) * count, np.int32), np.empty(len(cutoffs), np.int64)
    counted = counters.tables, counters.pending.records, successors.tables, successors.pending.records
    events, clicks = _gather(*counted, situations, cutoffs, count, found, lengths)
    counters.pending.drop(events)
    successors.pending.drop(clicks)
    return Ragged.from_lengths(found[: lengths.sum()], lengths)


@njit(cache=True)
def _gather(
    counters: tuple,
    events: np.ndarray,
    successors: tuple,
    clicks: np.ndarray,
    situations: np.ndarray,
    cutoffs: np.ndarray,
    count: int,
    found: np.ndarray,
    lengths: np.ndarray,
) -> tuple[int, int]:
    (table, charts), (sources, articles, counts) = counters, successors
    sums, pool = np.zeros(len(table), np.float32), np.empty(len(table), np.int32)
    event = click = used = 0
    for request in range(len(cutoffs)):
        cutoff, size = cutoffs[request], 0
        event, click = count_events(counters, events, event, cutoff), count_clicks(successors, clicks, click, cutoff)
        for number in range(len(charts)):
            span, kind = CHARTS[number]
            total = faded(table[SITE_SLOT], span, kind, cutoff) + 1 if kind >= 0 else len(charts[number])
            for entry in charts[number]:
                if kind >= 0:
                    value = faded(table[entry["slot"]], span, kind, cutoff)
                else:
                    value = np.exp2((entry["key"] - cutoff) / (6 * HOUR))
                size = _credit(sums, pool, size, entry["slot"], value / total)
        for number in range(TERMS):
            _, slot, kind, weight = term(situations[request], number)
            if slot != BLANK_SLOT:
                short, long = scale(sources[slot], kind, _SHORT, cutoff), scale(sources[slot], kind, _LONG, cutoff)
                for place in range(sources[slot]["size"]):
                    chance = short * counts[slot, place, kind, _SHORT] + long * counts[slot, place, kind, _LONG]
                    size = _credit(sums, pool, size, articles[slot, place], weight * chance)
        best = pool[:size][np.argsort(-sums[pool[:size]], kind="mergesort")[:count]]
        found[used : used + len(best)], lengths[request] = best, len(best)
        sums[pool[:size]], used = 0, used + len(best)
    return event, click


@njit(cache=True, inline="always")
def _credit(sums: np.ndarray, pool: np.ndarray, size: int, slot: int, value: float) -> int:
    if slot != BLANK_SLOT and value > _FADED:
        if not sums[slot]:
            pool[size], size = slot, size + 1
        sums[slot] += value
    return size
