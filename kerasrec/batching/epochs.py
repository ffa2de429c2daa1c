"""Training steps in NumPy: the same number of packs in every epoch, all of one shape."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import islice

import numpy as np

from kerasrec.batching.groups import Groups
from kerasrec.batching.lexicon import Catalogue
from kerasrec.batching.packer import Packer

Step = tuple[dict[str, np.ndarray], np.ndarray, np.ndarray]
"""Inputs, labels and weights, each with a leading axis of packs. A row's weight is 1, or 0 for padding."""


class Epochs:
    """Deals each epoch's shuffled groups to `packs` streams. A step takes the next pack of each stream.

    Keras wants to know an epoch's steps in advance, but how many packs the groups fill varies with the shuffle. So an
    epoch has slightly more steps than one pass is measured to need, and its last packs start the pass again.
    """

    def __init__(
        self,
        draw: Callable[[np.random.Generator], Groups],
        catalogue: Catalogue,
        inputs: Collection[str],
        rows: int,
        packs: int = 1,
    ) -> None:
        self._draw, self._inputs, self.packs = draw, list(inputs), packs
        rng = np.random.default_rng(0)
        groups = draw(rng)
        self.rows = int(groups.rows.lengths.sum())
        self.packer = Packer.measured(catalogue, [*inputs, "labels"], groups, min(rows, math.ceil(self.rows / packs)))
        order = np.resize(rng.permutation(len(groups)), 64 * self.packer.sizes["histories"])
        filled = [len(pack.rows) for pack in islice(self.packer.packs(groups, order), min(self.rows // rows + 2, 64))]
        self.steps = math.ceil(self.rows / (packs * (np.mean(filled) - np.std(filled) / len(filled) ** 0.5)))

    def epoch(self, seed: int | Sequence[int], streams: Sequence[int] | None = None) -> Iterator[Step]:
        """The steps that `seed` gives. A process that feeds only some of a step's packs names their `streams`."""
        rng = np.random.default_rng(seed)
        groups = self._draw(rng)
        order = np.resize(rng.permutation(len(groups)), self.steps * self.packs * self.packer.sizes["histories"])
        sources = [self.packer.packs(groups, order[stream :: self.packs]) for stream in streams or range(self.packs)]
        for packs in islice(zip(*sources, strict=False), self.steps):
            arrays = {name: np.stack([pack.arrays[name] for pack in packs]) for name in (*self._inputs, "labels")}
            labels = arrays.pop("labels")
            yield arrays, labels, np.sign(labels.sum(axis=-1))
