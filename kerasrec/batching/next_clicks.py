"""Examples of the next click: a log's clicks beside the shortlists that a server would have gathered for them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from kerasrec.batching.shortlists import CURRENT, SIMILARITIES, gathered, shortlists, similarities
from kerasrec.data.log import UNKNOWN, Impressions
from kerasrec.data.ragged import Ragged
from kerasrec.settings import SHORTLIST
from kerasrec.signals import NAMES, SignalState
from kerasrec.signals.context import Context

ROW = 32
"""The click, and a sample of its shortlist."""
_REMEMBERED = 500  # clicks of a history that are left out of a shortlist
_PART = 2048  # clicks
_OF_LISTS = [NAMES.index(name) for name in ("list_length", "usual_list_length")]  # a shortlist is shown to nobody


@dataclass(frozen=True)
class NextClicks:
    inputs: np.ndarray
    """`(clicks, ROW, features)`, in half precision. The click comes first."""
    offsets: np.ndarray
    """`(clicks, ROW)`: the logarithm of how many candidates each one stands for, or a very low number for padding."""


def features(state: SignalState, requests: Impressions, vectors: np.ndarray) -> np.ndarray:
    """What the next-click scorer reads of each candidate."""
    signals = state.read_next(requests)
    signals[:, _OF_LISTS] = 0
    return np.hstack([signals, similarities(requests, vectors)])


def replayed(
    state: SignalState, log: Impressions, clicks: Impressions, vectors: np.ndarray
) -> Iterator[tuple[SignalState, Impressions, Ragged]]:
    """Runs through `log` from `state`, and gives parts of `clicks` with their shortlists, and a state to read.

    Gathering moves a state on to the part's end, so a second state follows behind for the reading.
    """
    ahead, behind, ids, done = state.copy(), state.copy(), pd.Index(log.articles.ids), 0
    dated = np.flatnonzero(~np.isnat(published := log.articles.published))
    latest = dated[np.argsort(published[dated], kind="stable")[::-1]]
    ages = -published[latest].view(np.int64)

    def part(rows: slice) -> tuple[SignalState, Impressions, Ragged]:
        requests = _on_pages(clicks.take(rows), state.context, ids)
        starts, stops = (np.searchsorted(ages, -(requests.times - x).view(np.int64)) for x in (0 * CURRENT, CURRENT))
        pools = gathered(ahead, requests, SHORTLIST, ids.get_indexer), Ragged(latest, starts, stops).first(SHORTLIST)
        likely, newest = (_allowed(pool, requests) for pool in pools)
        return behind, requests, shortlists(likely, newest, requests.histories, vectors, SHORTLIST)

    for time, _ in zip(ahead.observing(log), behind.observing(log), strict=True):
        due = int(np.searchsorted(clicks.times, time, "right"))
        yield from (part(slice(start, min(start + _PART, due))) for start in range(done, due, _PART))
        done = due
    yield from (part(slice(start, start + _PART)) for start in range(done, len(clicks), _PART))


def next_clicks(
    state: SignalState, log: Impressions, clicks: Impressions, vectors: np.ndarray, seed: int
) -> NextClicks:
    """A row for each of `clicks` whose shortlist holds it."""
    rng, used = np.random.default_rng(seed), 0
    inputs = np.empty((len(clicks), ROW, len(state.NAMES) + len(SIMILARITIES)), np.float16)
    offsets = np.empty((len(clicks), ROW), np.float32)
    for reading, requests, lists in replayed(state, log, clicks, vectors):
        hits = np.flatnonzero(lists.values == np.repeat(requests.candidates.flat(), lists.lengths))
        owners, new = lists.owners()[hits], slice(used, used := used + len(hits))
        places, offsets[new] = _sampled(lists.lengths[owners], hits - lists.starts[owners], rng)
        rows = lists.values[lists.starts[owners, None] + places]
        asked = replace(requests.take(owners), candidates=Ragged.from_lengths(rows.ravel(), np.full(len(rows), ROW)))
        inputs[new] = features(reading, asked, vectors).reshape(inputs[new].shape)
    return NextClicks(inputs[:used], offsets[:used])


def _on_pages(requests: Impressions, context: Context, ids: pd.Index) -> Impressions:
    """With the article being read as the last click, as a server has it."""
    if not context.page:
        return requests
    read, pages = requests.histories.last(_REMEMBERED), ids.get_indexer(context.pages(requests))
    last = np.where(read.lengths, np.append(read.values, UNKNOWN)[read.stops - 1], UNKNOWN)
    new = (pages != UNKNOWN) & (pages != last)
    ends, times = np.cumsum(read.lengths)[new], requests.history_times
    return replace(
        requests,
        histories=Ragged.from_lengths(np.insert(read.flat(), ends, pages[new]), read.lengths + new),
        history_times=None if times is None else np.insert(times[read.positions()], ends, requests.times[new]),
    )


def _allowed(pools: Ragged, requests: Impressions) -> Ragged:
    """With `UNKNOWN` for what the reader has read, and for what is not published yet."""
    rows, owners, read = pools.flat().astype(np.int32), pools.owners(), requests.histories.last(_REMEMBERED)
    barred = pd.Series(owners << 32 | rows).isin(read.owners() << 32 | read.flat()).to_numpy()
    barred = barred | (requests.articles.published[rows] > requests.times[owners])
    return Ragged.from_lengths(np.where(barred, UNKNOWN, rows), pools.lengths)


def _sampled(lengths: np.ndarray, clicked: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Places in each list: the click's, and one from each of `ROW - 1` stretches, which are short at the likely end.

    A sample counts for its whole stretch, so that the softmax over a row estimates that over the whole list.
    """
    others, steps = lengths[:, None] - 1, np.arange(ROW)
    bounds = np.minimum(steps + np.maximum(others - steps[-1], 0) * steps**4 // steps[-1] ** 4, others)
    sizes = np.diff(bounds)
    drawn = bounds[:, :-1] + rng.integers(np.maximum(sizes, 1))
    places = np.where(sizes, drawn + (drawn >= clicked[:, None]), 0)
    offsets = np.where(sizes, np.log(np.maximum(sizes, 1)), -1e4)
    return np.column_stack([clicked, places]), np.pad(offsets, ((0, 0), (1, 0))).astype(np.float32)
