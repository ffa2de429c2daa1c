"""Fills packs of one fixed shape with groups.

A pack holds each of its distinct words, articles and histories once. `docs/architecture.md` lists its arrays.
"""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from kerasrec.batching import lanes
from kerasrec.batching.groups import EMPTY, Groups
from kerasrec.batching.lexicon import Catalogue
from kerasrec.data.ragged import Ragged, ranges, slices

Sizes = dict[str, int]
"""The length of each axis of a pack: `rows`, `histories`, `articles`, `clusters`, `title_words`, `title_lanes`, ..."""

_CHEAP_SLACK, _SLACK = 1.2, 1.03
_LANE_FILL = 0.995  # how full `lanes.arrange` can be expected to get


@dataclass(frozen=True)
class Pack:
    arrays: dict[str, np.ndarray]
    articles: np.ndarray
    """The catalogue rows of the pack's articles."""
    rows: np.ndarray
    """The groups' row numbers of the pack's rows."""


class _Draft:
    """A pack before padding: its arrays, each with the axis that it is padded along and the value to pad with."""

    def __init__(self, articles: np.ndarray, rows: np.ndarray) -> None:
        self.articles, self.rows = articles, rows
        self.parts: dict[str, tuple[np.ndarray, str, int]] = {}

    def add(self, name: str, array: np.ndarray, axis: str, fill: int = 0) -> None:
        self.parts[name] = array, axis, fill

    def add_lanes(self, name: str, sequences: Ragged, steps: int, axis: str) -> tuple[np.ndarray, int]:
        """Adds consecutive sequences. Returns the place of each item, and the number of lanes."""
        lengths = sequences.lengths
        first, count = lanes.arrange(lengths, steps)
        places = ranges(first, lengths)
        self.add(f"{name}_items", lanes.spread(sequences.values, places, count, steps, 0), f"{name}_lanes")
        self.add(f"{name}_segments", lanes.spread(sequences.owners(), places, count, steps, -1), f"{name}_lanes", -1)
        self.add(f"{name}_spans", np.column_stack([first, lengths]), axis)
        return places, count

    @property
    def sizes(self) -> Sizes:
        return {axis: len(array) for array, axis, _ in self.parts.values()}

    def padded(self, sizes: Sizes) -> Pack:
        arrays = {}
        for name, (array, axis, fill) in self.parts.items():
            dtype = np.int32 if array.dtype.kind == "i" else np.float32
            arrays[name] = np.full((sizes[axis], *array.shape[1:]), fill, dtype)
            arrays[name][: len(array)] = array
        return Pack(arrays, self.articles, self.rows)


def _distinct(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`np.unique(values, return_inverse=True)` for small integers, without a sort. `EMPTY` stays `EMPTY`."""
    index = np.zeros(values.max(initial=0) + 2, np.int32)
    index[values] = 1
    distinct = np.flatnonzero(index[:-1])
    index[distinct], index[EMPTY] = np.arange(len(distinct)), EMPTY
    return distinct, index[values]


class Packer:
    """Makes packs that hold the arrays named in `inputs`.

    Args:
        sizes: The length of each axis. Any single group must fit.
        steps: The length of a lane, for `history` and for each text.
        clusters: The most clusters in one history.
    """

    def __init__(
        self, catalogue: Catalogue, inputs: Collection[str], sizes: Sizes, steps: Sizes, clusters: int = 0
    ) -> None:
        self._catalogue, self._inputs, self.sizes = catalogue, set(inputs), sizes
        self._texts = {name: text for name, text in catalogue.texts.items() if f"{name}_items" in inputs}
        self._lengths = {name: text.lengths for name, text in self._texts.items()}
        self._steps = {name: max(count, 1) for name, count in steps.items() if f"{name}_items" in inputs}
        self._most_clusters = clusters if "cluster_places" in inputs else 0

    @classmethod
    def measured(
        cls, catalogue: Catalogue, inputs: Collection[str], groups: Groups, rows: int, finish: bool = False
    ) -> Self:
        """A packer for groups like `groups`, whose packs about `rows` rows fill.

        With `finish`, its shape suits one pass over exactly these groups, in packs that are all nearly full.
        """
        longest_history = int(groups.histories.lengths.max())
        used = groups.columns["candidates"] if finish and not longest_history else slice(None)
        texts = {name: text for name, text in catalogue.texts.items() if f"{name}_items" in inputs}
        steps = {name: int(text.lengths[used].max(initial=0)) for name, text in texts.items()}
        packer = cls(catalogue, inputs, {}, {**steps, "history": longest_history})
        if "cluster_places" in inputs:
            packer._most_clusters = packer._count_clusters(groups.histories)
        packer.sizes = packer._measure(groups, rows, finish)
        return packer

    def packs(self, groups: Groups, order: np.ndarray) -> Iterator[Pack]:
        """Packs of the groups in `order`, each as full as its shape allows."""
        while len(order):
            count = self._fitting(groups, order[: self.sizes["histories"]])
            while True:
                draft = self._draft(groups, order[:count])
                excess = max(size / self.sizes[axis] for axis, size in draft.sizes.items())
                if excess <= 1:
                    break
                assert count > 1, "`_measure` leaves room for any single group"
                count = max(int(count / excess), 1)
            yield draft.padded(self.sizes)
            order = order[count:]

    def holds(self, groups: Groups) -> bool:
        """Whether other groups can go into packs of this shape too, so that nothing is compiled again."""
        return (
            not self._texts
            and all(size <= self.sizes.get(axis, size) for axis, size in self._worst_group(groups).items())
            and groups.histories.lengths.max() <= self._steps.get("history", math.inf)
            and (not self._most_clusters or self._count_clusters(groups.histories) <= self._most_clusters)
        )

    def _fitting(self, groups: Groups, order: np.ndarray) -> int:
        """How many of the leading groups fit, going by the sizes that simply add up."""
        rows, histories = groups.rows.take(order), groups.histories.take(order)
        candidates = groups.columns["candidates"][rows.flat()]
        first_use = np.full(self._catalogue.size + 1, len(order))
        np.minimum.at(first_use, histories.flat(), histories.owners())
        np.minimum.at(first_use, candidates.ravel(), np.repeat(rows.owners(), candidates.shape[1]))
        articles = np.flatnonzero(first_use[:-1] < len(order))

        def added(amounts: np.ndarray | None) -> np.ndarray:
            return np.bincount(first_use[articles], amounts, len(order))

        demands = {"rows": rows.lengths, "articles": added(None)}
        for name, steps in self._steps.items():
            items = histories.lengths if name == "history" else added(self._lengths[name][articles])
            demands[f"{name}_lanes"] = items / (steps * _LANE_FILL)
        counts = (np.searchsorted(np.cumsum(demand), self.sizes[axis], "right") for axis, demand in demands.items())
        return max(int(min(counts)), 1)

    def _draft(self, groups: Groups, chosen: np.ndarray) -> _Draft:
        rows, histories = groups.rows.take(chosen), groups.histories.take(chosen)
        row_numbers, read = rows.flat(), histories.flat()
        candidates = groups.columns["candidates"][row_numbers]
        articles, local = _distinct(np.concatenate([read, candidates.ravel()]))
        draft = _Draft(articles, row_numbers)
        draft.add("users", groups.users[chosen], "histories")
        draft.add("readers", rows.owners(), "rows")
        draft.add("candidates", local[len(read) :].reshape(candidates.shape), "rows", EMPTY)
        draft.add("articles", articles, "articles")
        for name in self._inputs & groups.columns.keys() - {"candidates", "lists"}:
            draft.add(name, groups.columns[name][row_numbers], "rows")
        if "lists" in self._inputs:
            draft.add(
                "lists", np.cumsum(np.diff(groups.columns["lists"][row_numbers], prepend=-1) != 0) - 1, "rows", -1
            )
        if "news" in self._inputs and self._catalogue.vectors is not None:
            draft.add("news", self._catalogue.vectors[articles], "articles")
        for name, labels in self._catalogue.labels.items():
            draft.add(name, labels[articles], "articles")
        for name, text in self._texts.items():
            tokens = text.take(articles)
            words, items = _distinct(tokens.flat())
            draft.add(f"{name}_words", words, f"{name}_words")
            draft.add_lanes(name, Ragged.from_lengths(items, tokens.lengths), self._steps[name], "articles")
        if steps := self._steps.get("history"):
            sequences = Ragged.from_lengths(local[: len(read)], histories.lengths)
            places, count = draft.add_lanes("history", sequences, steps, "histories")
            if self._most_clusters:
                owners, clusters = self._clusters(histories)
                members = np.full((len(chosen), self._most_clusters), -1)
                numbers = np.arange(len(owners))
                members[owners, numbers - np.searchsorted(owners, owners)] = numbers
                draft.add("cluster_places", lanes.spread(clusters, places, count, steps, -1), "history_lanes", -1)
                draft.add("cluster_owners", owners, "clusters", -1)
                draft.add("cluster_members", members, "histories", -1)
        return draft

    def _clusters(self, histories: Ragged) -> tuple[np.ndarray, np.ndarray]:
        """The history that owns each cluster, and the cluster of each history item."""
        categories = self._catalogue.labels["category"][histories.flat()]
        kinds = categories.max(initial=0) + 1
        keys, clusters = np.unique(histories.owners() * kinds + categories, return_inverse=True)
        return keys // kinds, clusters

    def _count_clusters(self, histories: Ragged) -> int:
        parts = map(histories.take, slices(len(histories)))
        return max(int(np.bincount(self._clusters(part)[0]).max(initial=1)) for part in parts)

    def _measure(self, groups: Groups, rows: int, finish: bool) -> Sizes:
        packs = max(groups.rows.lengths.sum() / rows, 1)
        samples = np.array_split(np.random.default_rng(0).permutation(len(groups)), min(math.ceil(packs), len(groups)))
        drafts = [self._draft(groups, sample).sizes for sample in samples[:16]]
        if finish and len(samples) == 1:  # round up, so that small inputs share compiled code
            return {axis: _coarse(size) for axis, size in drafts[0].items()}
        sizes, worst = {}, self._worst_group(groups)
        for axis in drafts[0]:
            measured = [draft[axis] for draft in drafts]
            if finish:  # a remainder would cost as much as a full pack
                size = max(measured) / _LANE_FILL
            else:  # the lanes carry the cost, so they are what should fill up first
                slack = _CHEAP_SLACK if axis in ("rows", "histories") else 1 if axis.endswith("_lanes") else _SLACK
                size = float(np.mean(measured)) * slack
            sizes[axis] = max(math.ceil(size), worst[axis], 1)
        return sizes

    def _worst_group(self, groups: Groups) -> Sizes:
        rows = int(groups.rows.lengths.max())
        articles = min(
            self._catalogue.size, groups.histories.lengths.max() + rows * groups.columns["candidates"].shape[1]
        )
        sizes = {
            "rows": rows,
            "histories": 1,
            "history_lanes": 1,
            "clusters": self._most_clusters,
            "articles": articles,
        }
        for name, text in self._texts.items():
            tokens = int(np.sort(self._lengths[name])[-articles:].sum())
            sizes |= {f"{name}_lanes": articles, f"{name}_words": min(tokens, text.values.max(initial=0) + 1)}
        return {axis: int(size) for axis, size in sizes.items()}


def _coarse(size: int) -> int:
    """At least `size`: a power of two up to 256, and above that one of eight sizes per doubling."""
    grain = 1 << max((size - 1).bit_length() - (4 if size > 256 else 0), 4)
    return max(-(-size // grain), 1) * grain
