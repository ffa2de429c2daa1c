"""Lays sequences of different lengths end to end in lanes of one length."""

import numpy as np

from kerasrec.data.ragged import ranges


def arrange(lengths: np.ndarray, steps: int) -> tuple[np.ndarray, int]:
    """Each sequence's first place, counted across lanes of `steps` places, and the number of lanes.

    Sequences of one length are interchangeable, so this picks a set of lengths that fills a lane and repeats it while
    the supply lasts. The work grows with `steps`, and not with the number of sequences.
    """
    supply = np.bincount(lengths, minlength=steps + 1).tolist()
    placed, supply[0] = [(0, 0, supply[0])], 0  # (length, first place, lanes in a row)
    lanes, longest = 0, steps
    while longest:
        if not supply[longest]:
            longest -= 1
            continue
        pattern = _fill(supply, longest, steps)
        repeats = min(supply[length] // pattern.count(length) for length in pattern)
        place = lanes * steps
        for length in pattern:
            placed.append((length, place, repeats))
            supply[length] -= repeats
            place += length
        lanes += repeats
    _, starts, counts = np.array(sorted(placed)).T
    first = np.empty(len(lengths), np.int64)
    first[np.argsort(lengths, kind="stable")] = np.repeat(starts, counts) + steps * ranges(0 * counts, counts)
    return np.where(lengths > 0, first, 0), lanes


def _fill(supply: list[int], longest: int, steps: int) -> list[int]:
    """Lengths for one lane: the longest, then whichever one or two end it exactly, or else the next that fits."""
    left, pattern = supply.copy(), []
    room, length = steps, longest
    while length:
        pattern.append(length)
        left[length] -= 1
        room -= length
        fitting = [size for size in range(min(room, longest), 0, -1) if left[size]]
        exact = (size for size in fitting if size == room or left[room - size] > (2 * size == room))
        length = next(exact, fitting[0] if fitting else 0)
    return pattern


def spread(values: np.ndarray, places: np.ndarray, lanes: int, steps: int, fill: int) -> np.ndarray:
    """A `(lanes, steps)` grid with `values` at `places`."""
    grid = np.full(lanes * steps, fill, np.int32)
    grid[places] = values
    return grid.reshape(lanes, steps)
