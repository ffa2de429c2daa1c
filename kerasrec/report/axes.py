"""Scales for the page's plots. Positions are percentages, so a plot fits any screen while its text keeps its size."""

import math
from collections.abc import Iterable
from typing import Self

from kerasrec.report.bootstrap import Estimate


class Axis:
    """A scale between round numbers that holds all of `values`, with at most about `steps` steps between its ticks."""

    def __init__(self, values: Iterable[float | None], steps: int = 4, least_step: float = 0.001) -> None:
        known = [value for value in values if value is not None]
        rough = max((max(known) - min(known)) / steps, least_step)
        power = 10 ** math.floor(math.log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
        first, last = math.floor(round(min(known) / step, 6)), math.ceil(round(max(known) / step, 6))
        self.ticks = [step * index for index in range(first, max(last, first + 1) + 1)]

    @classmethod
    def around(cls, estimates: Iterable[Estimate], reference: float) -> Self:
        """A scale for intervals, and for the value that they are read against."""
        return cls([reference, *(end for row in estimates for end in (row["value"], row["low"], row["high"]))])

    def across(self, value: float) -> str:
        """The position from the left."""
        return f"{self._share(value):.2%}"

    def down(self, value: float) -> str:
        """The position from the top."""
        return f"{1 - self._share(value):.2%}"

    def _share(self, value: float) -> float:
        return (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
