"""Articles and requests in a model's own ids."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from kerasrec.data.ragged import Ragged

HOUR = np.timedelta64(1, "h")


@dataclass(frozen=True, eq=False)
class Catalogue:
    """A row per article: its features, and the news encoder's outputs once it has been encoded."""

    size: int
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    sequences: dict[str, Ragged] = field(default_factory=dict)

    @property
    def vectors(self) -> np.ndarray:
        return self.arrays["news"]

    def with_arrays(self, arrays: dict[str, np.ndarray]) -> Catalogue:
        return Catalogue(self.size, self.arrays | arrays, self.sequences)

    def only(self, names: Collection[str]) -> Catalogue:
        arrays = {name: array for name, array in self.arrays.items() if name in names}
        return Catalogue(self.size, arrays, {name: lists for name, lists in self.sequences.items() if name in names})


@dataclass(frozen=True, eq=False)
class Requests:
    """A row per impression: all that a model knows of it but the candidates."""

    histories: Ragged
    """Cut to `history_length`."""
    history_length: int = 0
    """0 if the model reads no history."""
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    times: tuple[np.ndarray, np.ndarray] | None = None
    """For a model that reads ages, the time of each impression and of each of `histories.values`."""

    def at(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """The features of some impressions. A click with no time counts as just made."""
        arrays = {name: array[rows] for name, array in self.arrays.items()}
        if self.times:
            histories = self.histories.take(rows)
            hours = (self.times[0][rows][histories.owners()] - self.times[1][histories.positions()]) / HOUR
            ages = Ragged.from_lengths(np.fmax(hours, 0).astype(np.float32), histories.lengths)
            arrays["history_ages"] = ages.padded(self.history_length, 0)[..., None]
        return arrays

    def numbered(self) -> np.ndarray:
        """A number per impression, which those share that the user encoder cannot tell apart."""
        lengths, keys = self.histories.lengths, [*self.arrays.values(), *(self.times or ())[:1]]
        columns = [column for key in keys for column in key.reshape(len(lengths), -1).T]
        columns += [lengths, np.where(lengths > 0, self.histories.stops, 0)]
        order, numbers = np.lexsort(columns), np.zeros(len(lengths), np.int64)
        numbers[order[1:]] = np.cumsum(np.any([column[order[1:]] != column[order[:-1]] for column in columns], axis=0))
        return numbers
