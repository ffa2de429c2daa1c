"""Times that lie far from the rest of their log. A single one would hold a model's clock for good."""

import numpy as np

from kerasrec.reading.table import Table

_MONTH, _DECADE = np.timedelta64(30, "D"), np.timedelta64(3652, "D")


def strays(times: np.ndarray) -> np.ndarray:
    """Marks the times beyond a gap of over 30 days that is also twice as long as the middle half of the log.

    They must be a minority, and few: 1% of the distinct times, or one. Beyond a gap of ten years they may be more.
    """
    far = np.zeros(len(times), bool)
    if times.max() - times.min() <= _MONTH:
        return far
    ordered = np.sort(times)
    gaps, quarter = np.diff(ordered), (len(times) + 1) // 4
    middle_half, steps = ordered[-1 - quarter] - ordered[quarter], np.flatnonzero(gaps)
    for number in np.flatnonzero(gaps[steps] > max(_MONTH, min(2 * middle_half, _DECADE))):
        step = steps[number]
        earlier, later = step + 1, len(times) - step - 1
        moments = number + 1 if earlier < later else len(steps) - number
        if earlier != later and (moments <= max(len(steps) // 100, 1) or gaps[step] > _DECADE):
            far |= times <= ordered[step] if earlier < later else times > ordered[step]
    return far


def describe_strays(times: np.ndarray, far: np.ndarray) -> str:
    """What is wrong with the first of them."""
    first, start, end = np.datetime_as_string([times[far][0], times[~far].min(), times[~far].max()], "s")
    return f"the time {first} is far from the rest of the log, which runs from {start} to {end}."


def refuse_strays(table: Table, times: np.ndarray) -> np.ndarray:
    """For a benchmark, none of whose rows can be left out. Returns the times."""
    if (far := strays(times)).any():
        raise table.fault(far.argmax(), f"{describe_strays(times, far)} Correct or remove the row.")
    return times
