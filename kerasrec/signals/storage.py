"""A signal state as one compressed `.npz` file: arrays, and a JSON header for the ids."""

import json
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from kerasrec.errors import KerasrecError
from kerasrec.files import atomic_write
from kerasrec.signals.columns import COUNTED, NAMES
from kerasrec.signals.context import Context
from kerasrec.signals.counters import COUNTER, ENTRY, EVENT, Counters
from kerasrec.signals.pending import Pending
from kerasrec.signals.successors import CLICK, MOST_CONTEXT, SOURCE, Successors
from kerasrec.signals.visits import ITEM, NONE, VISIT, Visits

FILE = "signals.npz"
VERSION = 2
"""Version 1 has no charts, successors or context."""

type Parts = tuple[dict[str, Any], dict[str, Any], Counters, Successors, Visits]


def write(
    folder: Path,
    clock: dict[str, Any],
    facts: dict[str, Any],
    counters: Counters,
    successors: Successors,
    visits: Visits,
) -> None:
    """Writes parts that have just been expired, and so have no spare rows."""
    header = {
        "version": VERSION,
        "names": facts["NAMES"],
        "context": asdict(facts["context"]),
        "counts_repeats": facts["counts_repeats"],
        "clock": {**clock, "last_seen": sorted(clock["last_seen"])},
        "slots": list(counters.slots),
        "latest": visits.latest,
    }
    with atomic_write(folder / FILE) as path:
        np.savez_compressed(
            path,
            header=np.frombuffer(json.dumps(header).encode(), np.uint8),
            table=counters.table,
            pending=counters.pending.records,
            categories=counters.categories,
            charts=counters.charts,
            sources=successors.sources,
            successors=successors.articles[successors.used],
            counts=successors.counts[successors.used],
            clicks=successors.pending.records,
            visits=visits.visits,
            items=visits.items,
        )


def read(folder: Path) -> Parts:
    path = folder / FILE
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            return _parts(json.loads(arrays["header"].tobytes()), arrays)
    except (OSError, EOFError, ValueError, LookupError, TypeError, zipfile.BadZipFile, zlib.error) as error:
        raise KerasrecError(f"{path} cannot be read as a signal state: {error}") from error


def _parts(header: dict[str, Any], arrays: Mapping[str, np.ndarray]) -> Parts:
    def array(name: str, dtype: Any) -> np.ndarray:
        return arrays[name].astype(dtype, casting="equiv").ravel()

    if header["version"] not in (1, VERSION) or (names := tuple(header["names"])) not in (COUNTED, NAMES):
        raise ValueError("another version of kerasrec wrote it")
    table, pending, rows = array("table", COUNTER), array("pending", EVENT), array("visits", VISIT)
    saved = header["clock"]
    clock = {"delay": float(saved["delay"]), "until": float(saved["until"]), "last_seen": set(saved["last_seen"])}
    # Where a file does not say when its events began, the oldest time in it is the best bound.
    times = np.r_[table["first_shown"], table["updated"], pending["time"], rows["time"]]
    clock["since"] = float(saved.get("since", times[np.isfinite(times)].min(initial=np.inf)))
    context = Context(**header.get("context", {}))
    slots = {key: slot for slot, key in enumerate(header["slots"])}
    counters, successors = Counters(slots, table, Pending(pending), np.zeros(len(table), np.int32)), Successors()
    visits = Visits(dict(header["latest"]), rows, array("items", ITEM), len(rows))
    successors.reserve(len(table))
    if header["version"] > 1 and len(table) == len(slots):
        counters.categories[:], counters.charts.flat = array("categories", np.int32), array("charts", ENTRY)
        successors.sources[:], successors.pending = array("sources", SOURCE), Pending(array("clicks", CLICK))
        successors.articles[successors.used] = array("successors", np.int32)
        successors.counts[successors.used] = arrays["counts"]
    if not _consistent(counters, successors, visits) or len(context.values) > MOST_CONTEXT:
        raise ValueError("its parts do not fit together")
    if header["version"] == 1:
        counters.fill_charts()
    facts = {"NAMES": names, "context": context, "counts_repeats": bool(header.get("counts_repeats", True))}
    return clock, facts, counters, successors, visits


def _consistent(counters: Counters, successors: Successors, visits: Visits) -> bool:
    """Whether every index is in range. The compiled loops do not check, and a file may come from anywhere."""

    def within(values: np.ndarray, low: int, high: int | np.ndarray) -> bool:
        return bool(((low <= values) & (values < high)).all())

    rows, slots, clicks = visits.visits, len(counters.table), successors.pending.records
    numbers = [counters.pending.records["slots"], counters.categories, counters.charts["slot"], visits.items["slot"]]
    numbers += successors.articles, clicks["slot"], clicks["situation"]["sources"], clicks["situation"]["recent"]
    return (
        list(counters.slots)[:2] == list(Counters().slots)
        and list(counters.slots.values()) == list(range(slots))
        and all(within(values, 0, slots) for values in numbers)
        and within(successors.sources["size"], 0, successors.articles.shape[1] + 1)
        and within(np.array(list(visits.latest.values())), 0, len(rows))
        and within(rows["previous"], NONE, np.arange(len(rows)))
        and within(rows["size"], 0, len(visits.items) + 1)
        and rows["size"].sum() == len(visits.items)
        and np.array_equal(rows["start"], np.cumsum(rows["size"]) - rows["size"])
    )
