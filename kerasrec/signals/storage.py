"""A signal state as one compressed `.npz` file: arrays, and a JSON header for the ids."""

import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from kerasrec.errors import KerasrecError
from kerasrec.files import atomic_write
from kerasrec.signals.columns import NAMES
from kerasrec.signals.counters import COUNTER, EVENT, Counters
from kerasrec.signals.visits import ITEM, NONE, VISIT, Visits

FILE = "signals.npz"
VERSION = 1
ARRAYS = {"table": COUNTER, "pending": EVENT, "visits": VISIT, "items": ITEM}


def write(folder: Path, clock: dict[str, Any], counters: Counters, visits: Visits) -> None:
    """Writes parts that have just been expired, and so have no spare rows."""
    header = {
        "version": VERSION,
        "names": NAMES,
        "clock": clock,
        "slots": list(counters.slots),
        "latest": visits.latest,
    }
    with atomic_write(folder / FILE) as path:
        np.savez_compressed(
            path,
            header=np.frombuffer(json.dumps(header).encode(), np.uint8),
            table=counters.table,
            pending=counters.pending,
            visits=visits.visits,
            items=visits.items,
        )


def read(folder: Path) -> tuple[dict[str, Any], Counters, Visits]:
    path = folder / FILE
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            header = json.loads(arrays["header"].tobytes())
            if (header["version"], tuple(header["names"])) != (VERSION, NAMES):
                raise ValueError("another version of kerasrec wrote it")
            table, pending, visit_rows, items = (
                arrays[name].astype(dtype, casting="equiv").ravel() for name, dtype in ARRAYS.items()
            )
        saved = header["clock"]
        clock = {"delay": float(saved["delay"]), "until": float(saved["until"]), "last_seen": set(saved["last_seen"])}
        # Where a file does not say when its events began, the oldest time in it is the best bound.
        times = np.r_[table["first_shown"], table["updated"], pending["time"], visit_rows["time"]]
        clock["since"] = float(saved.get("since", times[np.isfinite(times)].min(initial=np.inf)))
        counters = Counters({key: slot for slot, key in enumerate(header["slots"])}, table, pending)
        visits = Visits(dict(header["latest"]), visit_rows, items, len(visit_rows))
        if not _consistent(counters, visits):
            raise ValueError("its parts do not fit together")
    except (OSError, EOFError, ValueError, KeyError, TypeError, zipfile.BadZipFile, zlib.error) as error:
        raise KerasrecError(f"{path} cannot be read as a signal state: {error}") from error
    return clock, counters, visits


def _consistent(counters: Counters, visits: Visits) -> bool:
    """Whether every index is in range. The compiled loops do not check, and a file may come from anywhere."""

    def within(values: np.ndarray, low: int, high: int | np.ndarray) -> bool:
        return bool(((low <= values) & (values < high)).all())

    rows, slots = visits.visits, len(counters.table)
    return (
        list(counters.slots)[:2] == list(Counters().slots)
        and list(counters.slots.values()) == list(range(slots))
        and within(counters.pending["slots"], 0, slots)
        and within(visits.items["slot"], 0, slots)
        and within(np.array(list(visits.latest.values())), 0, len(rows))
        and within(rows["previous"], NONE, np.arange(len(rows)))
        and within(rows["size"], 0, len(visits.items) + 1)
        and rows["size"].sum() == len(visits.items)
        and np.array_equal(rows["start"], np.cumsum(rows["size"]) - rows["size"])
    )
