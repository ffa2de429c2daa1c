"""The scorer by which a live model chooses from the whole catalogue."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

FILE = "next_click.npz"


@dataclass(frozen=True, eq=False)
class NextClickScorer:
    """A small network from a candidate's signals and similarities to its logit. `fit_next_click` trains it.

    It is a few small products, which NumPy has done before a backend has dispatched its call.
    """

    mean: np.ndarray
    scale: np.ndarray
    weights: tuple[np.ndarray, ...]
    """Each layer's kernel and bias. All but the last have a ReLU."""

    def __call__(self, features: np.ndarray) -> np.ndarray:
        values = (features - self.mean) * self.scale
        for kernel, bias in zip(self.weights[:-2:2], self.weights[1:-2:2], strict=True):
            values = np.maximum(values @ kernel + bias, 0)
        return (values @ self.weights[-2] + self.weights[-1])[..., 0]

    def save(self, folder: Path) -> None:
        np.savez(folder / FILE, self.mean, self.scale, *self.weights)

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        if not (folder / FILE).exists():
            return None
        with np.load(folder / FILE, allow_pickle=False) as arrays:
            mean, scale, *weights = arrays.values()
        return cls(mean, scale, tuple(weights))
