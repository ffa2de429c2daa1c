"""Fills packs of one fixed shape with groups.

A pack holds each of its distinct words, articles and histories once. `docs/architecture.md` lists its arrays.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from kerasrec.batching import lanes
from kerasrec.batching.groups import EMPTY, Groups
from kerasrec.data.ragged import Ragged, ranges
from kerasrec.features.encoded import Catalogue

Sizes = dict[str, int]
"""The length of each axis of a pack: `rows`, `histories`, `articles`, `title`, `title.lanes`, `history.lanes`, ..."""

_CHEAP_SLACK, _SLACK = 1.2, 1.03
_LANE_FILL = 0.995  # how full `lanes.arrange` can be expected to get


@dataclass(frozen=True)
class Pack:
    arrays: dict[str, np.ndarray]
    articles: np.ndarray
    """The catalogue rows of the pack's articles."""
    rows: np.ndarray
    """The groups' row numbers of the pack's rows."""


def _distinct(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`np.unique(values, return_inverse=True)`, for small integers without a sort. `EMPTY` stays `EMPTY`."""
    if values.max(initial=0) > 16 * len(values):
        distinct, inverse = np.unique(np.append(values, EMPTY), return_inverse=True)
        return distinct[1:], inverse[:-1].astype(np.int32) - 1
    index = np.zeros(values.max(initial=0) + 2, np.int32)
    index[values] = 1
    distinct = np.flatnonzero(index[:-1])
    index[distinct], index[EMPTY] = np.arange(len(distinct)), EMPTY
    return distinct, index[values]


class Packer:
    """Makes packs that hold all of a catalogue's features, for the articles of some groups.

    Args:
        sizes: The length of each axis. Any single group must fit.
        steps: The length of a lane, for each of the catalogue's sequences, and for `history` if it is read.
    """

    def __init__(self, catalogue: Catalogue, sizes: Sizes, steps: Sizes) -> None:
        self._catalogue, self.sizes, self._steps = catalogue, sizes, {name: max(n, 1) for name, n in steps.items()}
        self._lengths = {name: lists.lengths for name, lists in catalogue.sequences.items()}

    @classmethod
    def measured(cls, catalogue: Catalogue, groups: Groups, rows: int, finish: bool = False) -> Self:
        """A packer for groups like `groups`, whose packs about `rows` rows fill.

        With `finish`, its shape suits one pass over exactly these groups, in packs that are all nearly full.
        """
        history = {"history": int(groups.histories().lengths.max())} if groups.requests.history_length else {}
        used = groups.candidates if finish and not history else slice(None)
        steps = {name: int(lists.lengths[used].max(initial=0)) for name, lists in catalogue.sequences.items()}
        packer = cls(catalogue, {}, steps | history)
        packer.sizes = packer._measure(groups, rows, finish)
        return packer

    def cut(self, groups: Groups, order: np.ndarray) -> Iterator[np.ndarray]:
        """The groups in `order`, in runs that each fill a pack as far as its shape allows."""
        while len(order):
            count = self._fitting(groups, order[: self.sizes["histories"]])
            while (excess := max(n / self.sizes[axis] for axis, n in self._needs(groups, order[:count]).items())) > 1:
                assert count > 1, "`_measure` leaves room for any single group"
                count = max(int(count / excess), 1)
            yield order[:count]
            order = order[count:]

    def packs(self, groups: Groups, order: np.ndarray) -> Iterator[Pack]:
        return (self.pack(groups, chosen) for chosen in self.cut(groups, order))

    def pack(self, groups: Groups, chosen: np.ndarray) -> Pack:
        arrays, rows = {}, groups.rows.take(chosen)
        articles, candidates, sequences = self._contents(groups, chosen)

        def add(axis: str, parts: dict[str, np.ndarray], fill: int = 0) -> None:
            for name, part in parts.items():
                dtype = {"i": np.int32, "f": np.float32}.get(part.dtype.kind, part.dtype)
                arrays[name] = np.full((self.sizes[axis], *part.shape[1:]), fill, dtype)
                arrays[name][: len(part)] = part

        add("articles", {name: array[articles] for name, array in self._catalogue.arrays.items()})
        add("histories", groups.requests.at(groups.impressions[chosen]))
        add("rows", {"owners": rows.owners(), **groups.extras(rows.flat())})
        add("rows", {"candidates": candidates}, EMPTY)
        add("articles", {"articles": articles}, EMPTY)
        for name, (ids, lists) in sequences.items():
            first, _ = lanes.arrange(lists.lengths, self._steps[name])
            grid = ranges(first, lists.lengths), self.sizes[f"{name}.lanes"], self._steps[name]
            arrays[f"{name}.items"] = lanes.spread(lists.values, *grid, 0)
            arrays[f"{name}.segments"] = lanes.spread(lists.owners(), *grid, -1)
            add("histories" if ids is None else "articles", {f"{name}.spans": np.column_stack([first, lists.lengths])})
            add(name, {} if ids is None else {name: ids})
        return Pack(arrays, articles, rows.flat())

    def over(self, catalogue: Catalogue) -> Self:
        """The same shape for other articles."""
        return type(self)(catalogue, self.sizes, self._steps)

    def holds(self, groups: Groups) -> bool:
        """Whether other groups can go into packs of this shape too, so that nothing is compiled again."""
        fits = all(size <= self.sizes.get(axis, size) for axis, size in self._worst_group(groups).items())
        return fits and not self._lengths and groups.histories().lengths.max() <= self._steps.get("history", 0)

    def _contents(
        self, groups: Groups, chosen: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, dict[str, tuple[np.ndarray | None, Ragged]]]:
        """The distinct articles, the candidates among those, and each kind of sequence with its distinct ids."""
        histories, candidates = groups.histories(chosen), groups.candidates[groups.rows.take(chosen).flat()]
        read = histories.flat()
        articles, local = _distinct(np.concatenate([read, candidates.ravel()]))
        sequences: dict[str, tuple[np.ndarray | None, Ragged]] = {}
        for name, lists in self._catalogue.sequences.items():
            ids, items = _distinct(lists.take(articles).flat())
            sequences[name] = ids, Ragged.from_lengths(items, self._lengths[name][articles])
        if "history" in self._steps:
            sequences["history"] = None, Ragged.from_lengths(local[: len(read)], histories.lengths)
        return articles, local[len(read) :].reshape(candidates.shape), sequences

    def _needs(self, groups: Groups, chosen: np.ndarray) -> Sizes:
        articles, candidates, sequences = self._contents(groups, chosen)
        sizes = {"rows": len(candidates), "histories": len(chosen), "articles": len(articles)}
        for name, (ids, lists) in sequences.items():
            sizes[f"{name}.lanes"] = lanes.arrange(lists.lengths, self._steps[name])[1]
            sizes |= {} if ids is None else {name: len(ids)}
        return sizes

    def _fitting(self, groups: Groups, order: np.ndarray) -> int:
        """How many of the leading groups fit, going by the sizes that simply add up."""
        rows, histories = groups.rows.take(order), groups.histories(order)
        candidates = groups.candidates[rows.flat()]
        articles, local = _distinct(np.concatenate([histories.flat(), candidates.ravel()]))
        first_use = np.full(len(articles) + 1, len(order))  # the last takes `EMPTY`
        np.minimum.at(first_use, local, np.r_[histories.owners(), np.repeat(rows.owners(), candidates.shape[1])])

        def added(amounts: np.ndarray | None) -> np.ndarray:
            return np.bincount(first_use[:-1], amounts, len(order))

        demands = {"rows": rows.lengths, "articles": added(None)}
        for name, steps in self._steps.items():
            items = histories.lengths if name == "history" else added(self._lengths[name][articles])
            demands[f"{name}.lanes"] = items / (steps * _LANE_FILL)
        counts = (np.searchsorted(np.cumsum(demand), self.sizes[axis], "right") for axis, demand in demands.items())
        return max(int(min(counts)), 1)

    def _measure(self, groups: Groups, rows: int, finish: bool) -> Sizes:
        packs = max(groups.rows.lengths.sum() / rows, 1)
        samples = np.array_split(np.random.default_rng(0).permutation(len(groups)), min(math.ceil(packs), len(groups)))
        needs = [self._needs(groups, sample) for sample in samples[:16]]
        if finish and len(samples) == 1:  # round up, so that small inputs share compiled code
            return {axis: _coarse(size) for axis, size in needs[0].items()}
        sizes, worst = {}, self._worst_group(groups)
        for axis in needs[0]:
            measured = [need[axis] for need in needs]
            if finish or len(samples) == 1:  # a remainder would cost as much as a full pack
                size = max(measured) / _LANE_FILL * (1 if finish else _SLACK)
            else:  # the lanes carry the cost, so they are what should fill up first
                slack = _CHEAP_SLACK if axis in ("rows", "histories") else 1 if axis.endswith(".lanes") else _SLACK
                size = float(np.mean(measured)) * slack
            sizes[axis] = max(math.ceil(size), worst[axis], 1)
        return sizes

    def _worst_group(self, groups: Groups) -> Sizes:
        rows = groups.rows.lengths.max()
        articles = min(self._catalogue.size, groups.histories().lengths.max() + rows * groups.candidates.shape[1])
        sizes = {"rows": rows, "histories": 1, "history.lanes": 1, "articles": articles}
        for name, lists in self._catalogue.sequences.items():
            tokens = int(np.sort(self._lengths[name])[-articles:].sum())
            sizes |= {f"{name}.lanes": articles, name: min(tokens, lists.values.max(initial=0) + 1)}
        return {axis: int(size) for axis, size in sizes.items()}


def _coarse(size: int) -> int:
    """At least `size`: a power of two up to 256, and above that one of eight sizes per doubling."""
    grain = 1 << max((size - 1).bit_length() - (4 if size > 256 else 0), 4)
    return max(-(-size // grain), 1) * grain
