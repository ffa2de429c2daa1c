"""Keeps large logs in indexed form, so that a second run need not parse them."""

import hashlib
import json
import logging
import tempfile
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from kerasrec import __version__
from kerasrec.cache import cache_dir
from kerasrec.data.log import Articles, Impressions, LoneClicks
from kerasrec.data.ragged import Ragged
from kerasrec.reading.files import File
from kerasrec.reading.options import ReadOptions

VERSION = 2
"""Raise this when the same files come to be read differently."""
SMALLEST = 2**24
"""Files with fewer bytes in all are parsed in a moment, and are not cached."""

Splits = dict[str, Impressions]


def cached(files: Sequence[File], options: ReadOptions, articles: Articles, read: Callable[[], Splits]) -> Splits:
    """What `read` returns, from the cache if the files and options are as they were. The cache is never an error."""
    on_disk = [file if isinstance(file, Path) else Path(str(file.root.filename)) for file in files]
    stats = [path.stat() for path in on_disk if path.exists()]  # `read` reports a missing file
    if sum(stat.st_size for stat in stats) < SMALLEST:
        return read()
    # Changed files or options replace their entry, so the cache does not grow with each edit.
    name = hashlib.sha256(repr([str(Path(str(file)).resolve()) for file in files]).encode()).hexdigest()[:32]
    path = cache_dir("logs") / f"{name}.npz"
    stamp = repr((VERSION, __version__, options, [(s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in stats]))
    try:
        return _load(path, stamp, articles)
    except (OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile):
        splits = read()
    try:
        _save(path, stamp, splits)
    except OSError as error:
        logging.getLogger("kerasrec").info("The log was not cached: %s", error)
    return splits


def _save(path: Path, stamp: str, splits: Splits) -> None:
    arrays: dict[str, Any] = {}

    def store(value: Any) -> Any:
        """A value as JSON, with its arrays set aside. One that several splits share is stored once."""
        if isinstance(value, Ragged):
            return {"ragged": [store(part) for part in (value.values, value.starts, value.stops)]}
        if isinstance(value, LoneClicks):
            return {"clicks": [store(part) for part in (value.times, value.users, value.articles)]}
        if isinstance(value, Impressions):
            return {"log": {name: store(getattr(value, name)) for name in names}}
        if isinstance(value, dict):
            return {"dict": value}
        if not isinstance(value, np.ndarray):
            return value
        key = str(id(value))
        arrays[key] = _to_bytes(value.tolist()) if value.dtype == object else value
        return {"text" if value.dtype == object else "array": key}

    names = [field.name for field in fields(Impressions) if field.name not in ("articles", "attributes")]
    contents = {split: store(log) for split, log in splits.items()}
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        np.savez(Path(folder, path.name), manifest=_to_bytes({stamp: contents}), **arrays)
        Path(folder, path.name).replace(path)


def _load(path: Path, stamp: str, articles: Articles) -> Splits:
    """Raises `KeyError` for an entry with another stamp."""
    arrays: dict[str, np.ndarray] = {}
    logs: dict[str, Impressions] = {}

    def restore(value: Any) -> Any:
        if not isinstance(value, dict):
            return tuple(value) if isinstance(value, list) else value
        [(kind, key)] = value.items()
        if kind == "ragged":
            return Ragged(*map(restore, key))
        if kind == "clicks":
            return LoneClicks(*map(restore, key))
        if kind == "log":  # the splits of one log share it
            if (text := json.dumps(key)) not in logs:
                logs[text] = Impressions(articles, **{name: restore(value) for name, value in key.items()})
            return logs[text]
        if kind == "dict":
            return key
        if key not in arrays:
            arrays[key] = np.array(json.loads(entry[key].tobytes()), object) if kind == "text" else entry[key]
        return arrays[key]

    with path.open("rb") as file, np.load(file, allow_pickle=False) as entry:
        return {split: restore(contents) for split, contents in json.loads(entry["manifest"].tobytes())[stamp].items()}


def _to_bytes(value: Any) -> np.ndarray:
    return np.frombuffer(json.dumps(value).encode(), np.uint8)
