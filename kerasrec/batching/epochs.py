"""Training steps in NumPy: the same number of packs in every epoch, all of one shape."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import numpy as np

from kerasrec.batching.groups import Groups
from kerasrec.batching.packer import Packer
from kerasrec.features.encoded import Catalogue

Step = tuple[dict[str, np.ndarray], np.ndarray, np.ndarray]
"""Inputs, labels and weights, each with a leading axis of packs. A row's weight is 1, or 0 for padding."""

_ROOM = 1.01
_TRIES = 20


class Epochs:
    """Cuts each epoch's shuffled groups into packs, and deals them to `packs` streams.

    Keras wants to know an epoch's steps in advance, but how many packs the groups fill varies with the shuffle. So an
    epoch has slightly more steps than a first pass needed, and its last packs start the pass again. A shuffle that
    would leave a group out is drawn anew.
    """

    def __init__(
        self, draw: Callable[[np.random.Generator], Groups], catalogue: Catalogue, rows: int, packs: int = 1
    ) -> None:
        self._draw, self.packs, rng = draw, packs, np.random.default_rng(0)
        groups = draw(rng)
        self.rows = len(groups.candidates)
        self.packer = Packer.measured(catalogue, groups, min(rows, math.ceil(self.rows / packs)))
        self._first = groups, list(self.packer.cut(groups, rng.permutation(len(groups))))
        needed = len(self._first[1])
        self.steps = math.ceil((needed * _ROOM if needed > 2 else needed) / packs)

    def epoch(self, seed: int | Sequence[int], streams: Sequence[int] | None = None) -> Iterator[Step]:
        """The steps that `seed` gives. A process that feeds only some of a step's packs names their `streams`."""
        groups, cuts = self._shuffled(np.random.default_rng(seed))
        for step in range(self.steps):
            yield self._step(groups, [cuts[step * self.packs + stream] for stream in streams or range(self.packs)])

    def example(self, streams: Sequence[int] | None = None) -> Step:
        """Some step, for its shapes."""
        return self._step(self._first[0], self._first[1][:1] * len(streams or range(self.packs)))

    def _shuffled(self, rng: np.random.Generator) -> tuple[Groups, list[np.ndarray]]:
        count = self.steps * self.packs
        for _ in range(_TRIES):
            groups = self._draw(rng)
            order = np.resize(rng.permutation(len(groups)), count * self.packer.sizes["histories"])
            cuts = list(islice(self.packer.cut(groups, order), count))
            if sum(map(len, cuts)) >= len(groups):
                return groups, cuts
        groups, cuts = self._first
        return groups, [cuts[number] for number in np.resize(rng.permutation(len(cuts)), count)]

    def _step(self, groups: Groups, cuts: Sequence[np.ndarray]) -> Step:
        packs = [self.packer.pack(groups, chosen).arrays for chosen in cuts]
        arrays = {name: np.stack([pack[name] for pack in packs]) for name in packs[0]}
        labels = arrays.pop("labels")
        return arrays, labels, np.sign(labels.sum(axis=-1))
