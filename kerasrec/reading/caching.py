"""Keeps large logs in indexed form, so that a second run need not parse them."""

import hashlib
import json
import logging
import mmap
import os
import re
import tempfile
import zipfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from kerasrec import __version__
from kerasrec.cache import cache_dir
from kerasrec.data.attributes import Attributes
from kerasrec.data.log import Articles, Impressions, LoneClicks
from kerasrec.data.ragged import Ragged
from kerasrec.errors import KerasrecError
from kerasrec.reading.files import File, stamp
from kerasrec.reading.options import ReadOptions
from kerasrec.reading.table import TEXT, strings

VERSION = 4
"""Raise this when the same files come to be read differently."""
SMALLEST = 2**24
"""Files with fewer bytes in all are parsed in a moment, and are not cached."""

Splits = dict[str, Impressions]


def cached(
    tables: Mapping[str, Sequence[File]], options: ReadOptions, articles: Articles, read: Callable[[], Splits]
) -> Splits:
    """What `read` returns, from the cache if the files and options are as they were. The cache is never an error."""
    files = [file for table in tables.values() for file in table]
    if sum(size for size, _, _ in set(map(stamp, files))) < SMALLEST:
        return read()

    def state() -> str:
        stamps = {name: [(os.path.realpath(str(file)), stamp(file)) for file in tables[name]] for name in tables}
        return _digest((VERSION, __version__, options, stamps))

    # Changed files or options replace their entry, and so does a further day's file, so the cache does not grow.
    shapes = sorted({re.sub(r"[a-f-]*\d[\da-f-]*", "", os.path.realpath(str(file))) for file in files})
    home = Path(str(files[-1])).resolve().parent
    path, first_state = cache_dir("logs") / f"{_digest((home, shapes))}.npz", state()

    @cache
    def read_again() -> Splits:
        if state() != first_state:
            raise KerasrecError(f"{files[0]} or a file beside it has changed since it was read. Load the data again.")
        return read()

    with suppress(OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile):
        return _load(path, first_state, articles, read_again)
    splits = read()
    _save(path, first_state, splits)
    return splits


def forget(user_id: str) -> None:
    """Deletes each parsed log that may hold a reader, with its columns. Ids lie in the files as plain UTF-8."""
    for path in cache_dir("logs").glob("*.npz"):
        try:
            with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                held = content.find(user_id.encode(errors="replace")) >= 0
            for stale in [*path.parent.glob(f"{path.stem}-*"), path] if held else ():
                stale.unlink(missing_ok=True)
        except FileNotFoundError, ValueError:  # it has just gone, or is empty
            continue
        except OSError as error:
            raise KerasrecError(f"Cannot clear {path}, which may hold the reader: {error.strerror}.") from error


def _save(path: Path, state: str, splits: Splits) -> None:
    arrays: dict[str, Any] = {}

    def store(value: Any) -> Any:
        """A value as JSON, with its arrays set aside. One that several splits share is stored once."""
        if isinstance(value, Ragged):
            return {"ragged": [store(part) for part in (value.values, value.starts, value.stops)]}
        if isinstance(value, LoneClicks):
            return {"clicks": [store(part) for part in (value.times, value.users, value.articles, value.attributes)]}
        if isinstance(value, Impressions):
            return {"log": {name: store(getattr(value, name)) for name in names}}
        if isinstance(value, Attributes):
            return list(value)
        if isinstance(value, dict):
            return {"dict": value}
        if not isinstance(value, np.ndarray):
            return value
        if isinstance(base := value.base, np.ndarray) and base.ndim == 1 and base.dtype == value.dtype:
            start = (value.ctypes.data - base.ctypes.data) // value.itemsize
            if value.flags.c_contiguous and base.flags.c_contiguous:
                return {"slice": [store(base), start, start + len(value)]}
        key = str(id(value))
        if key not in arrays:
            arrays[key] = _to_bytes(pa.array(value, TEXT)) if value.dtype == object else value
        return {"text" if value.dtype == object else "array": key}

    names = [field.name for field in fields(Impressions) if field.name != "articles"]
    contents = {split: store(log) for split, log in splits.items()}
    manifest = np.frombuffer(json.dumps({state: contents}).encode(), np.uint8)
    _write(path, lambda file: np.savez(file, manifest=manifest, **arrays))


def _load(path: Path, state: str, articles: Articles, read: Callable[[], Splits]) -> Splits:
    """Raises `KeyError` for an entry of another state. `read` serves the other columns that are not cached yet."""
    arrays: dict[str, np.ndarray] = {}
    logs: dict[str, Impressions] = {}

    def columns(names: Sequence[str], key: str, parsed: Callable[[], Impressions | LoneClicks]) -> Attributes:
        return Attributes(names, partial(_column, path, state + key, parsed))

    def restore_log(contents: dict[str, Any], parsed: Callable[[], Impressions]) -> Impressions:
        if (text := json.dumps(contents)) not in logs:  # the splits of one log share it
            values = {name: restore(value) for name, value in contents["log"].items() if name != "part_of"}
            values["attributes"] = columns(values["attributes"], text, parsed)
            times, users, rows, names = values["lone_clicks"]
            attributes = columns(names, f"lone {text}", lambda: parsed().lone_clicks)
            values["lone_clicks"] = LoneClicks(times, users, rows, attributes)
            whole = contents["log"]["part_of"]
            logs[text] = Impressions(articles, **values, part_of=whole and restore_log(whole, lambda: parsed().whole))
        return logs[text]

    def restore(value: Any) -> Any:
        if not isinstance(value, dict):
            return tuple(value) if isinstance(value, list) else value
        [(kind, key)] = value.items()
        if kind == "ragged":
            return Ragged(*map(restore, key))
        if kind == "clicks":
            return [*map(restore, key)]
        if kind == "slice":
            return restore(key[0])[key[1] : key[2]]
        if kind == "dict":
            return key
        if key not in arrays:
            arrays[key] = strings(_from_bytes(entry[key])) if kind == "text" else entry[key]
        return arrays[key]

    with path.open("rb") as file, np.load(file, allow_pickle=False) as entry:
        splits = json.loads(entry["manifest"].tobytes())[state]
        return {name: restore_log(log, partial(lambda name: read()[name], name)) for name, log in splits.items()}


def _column(entry: Path, log: str, parsed: Callable[[], Impressions | LoneClicks], name: str) -> pa.Array:
    """One of a log's other columns, which is kept beside its entry once it has been asked for."""
    path = entry.with_name(f"{entry.stem}-{_digest((log, name))}.arrow")
    with suppress(OSError, ValueError):
        return _from_bytes(path.read_bytes())
    column = parsed().attributes[name]
    _write(path, lambda file: file.write_bytes(_to_bytes(column).data))
    return column


def _write(path: Path, write: Callable[[Path], object]) -> None:
    """Replaces a file at once, and drops the columns that were kept beside it."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        for column in path.parent.glob(f"{path.stem}-*"):
            column.unlink()
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            write(Path(folder, path.name))
            Path(folder, path.name).replace(path)
    except OSError as error:
        logging.getLogger("kerasrec").info("The log was not cached: %s", error)


def _to_bytes(column: pa.Array) -> np.ndarray:
    table, sink = pa.table({"": column}), pa.BufferOutputStream()
    with pa.ipc.new_file(sink, table.schema) as writer:
        writer.write_table(table)
    return np.frombuffer(sink.getvalue(), np.uint8)


def _from_bytes(data: bytes | np.ndarray) -> pa.Array:
    return pa.ipc.open_file(pa.py_buffer(data)).read_all()[0].combine_chunks()


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:32]
