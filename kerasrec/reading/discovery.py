"""Finds a data set's files in a folder or zip."""

import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from kerasrec.data.dataset import SPLIT_NAMES
from kerasrec.errors import KerasrecError
from kerasrec.reading.events import WHOLE
from kerasrec.reading.files import (
    PARQUET,
    SPREADSHEETS,
    SUFFIXES,
    File,
    children,
    is_zip,
    open_zip,
    split_name,
    table_files,
)

BEHAVIORS = ("behaviors", "behaviours")
EVENTS = ("events", "interactions", "impressions", "clicks")
ARTICLES = ("news", "articles", "items")
DEPTH = 3
_NUMBERING = {"hour", "hourly", "day", "daily", "week", "month", "part", "shard", "of", "t", "z", "snappy", "metadata"}
"""Words of a file's name that do not change which table it belongs to, as in `clicks_hour_007.csv`."""

logger = logging.getLogger("kerasrec")


@dataclass(frozen=True)
class Log:
    """The files of one split."""

    format: str
    events: tuple[File, ...]
    articles: tuple[File, ...]
    history: File | None = None

    @property
    def files(self) -> list[File]:
        return [*self.events, *self.articles, *filter(None, [self.history])]


class _Found(NamedTuple):
    """A file of a log, the file or folder whose name showed it to be one, and the folders that lead to that."""

    file: File
    table: File
    folders: list[File]

    @property
    def split(self) -> str:
        inner = Path(str(self.file)).relative_to(str(self.table)).parts[-2::-1]
        named = [_role(name)[1] for name in (self.file.name, *inner, self.table.name) if "=" not in name]
        return next(filter(None, [*named, *(_split_of(folder.name) for folder in self.folders[:0:-1])]), WHOLE)


def find_logs(source: Path) -> tuple[dict[str, Log], bool]:
    """The log of each split, or one under `WHOLE`, and whether `source` is a single split rather than a root."""
    source = source if source.name not in ("", "..") else source.resolve()
    parent = source.parent if source.parent.name else source.resolve().parent
    try:
        if source.is_dir() or is_zip(source):
            found = list(_walk(source, [parent]))
        else:
            found = [_Found(source, source, [parent.parent, parent])]
        logs = _by_split(source, found)
        named = _split_of(source.name) or len(next(iter(logs.values()))[0].folders) == 2 or WHOLE in logs
        return {split: _describe(split, parts) for split, parts in logs.items()}, len(logs) == 1 and bool(named)
    except OSError as error:
        raise KerasrecError(f"{error.filename or source} cannot be read: {error.strerror}.") from error


def _walk(place: File, above: list[File]) -> Iterator[_Found]:
    folders = [*above, open_zip(place) if is_zip(place) else place]
    inside = children(folders[-1])
    tables = [child for child in inside if _is_table(child)]
    # A folder called `clicks`, or a file called by its date alone, is a log only if it has articles to go with it.
    parts = _unpacked(inside) if _catalogue(folders) else []
    logs = (
        _named(tables, BEHAVIORS)
        or _named(parts or tables, EVENTS)
        or [table for table in _named(tables, ("",)) if _role(table.name)[1]]
        or [
            part
            for part in parts
            if "=" in part.name or (re.match(r"\d|part-", part.name) and not _split_of(part.name))
        ]
    )
    for table in tables:
        if logs and table not in logs and table.name.lower().startswith(EVENTS):
            logger.warning("%s is ignored. If it is part of the log, name the files with --events.", table)
    yield from (_Found(file, table, folders) for table in logs for file in table_files(table))
    if not logs and len(above) <= DEPTH:
        for child in _unpacked(inside):
            if child.is_dir() or (is_zip(child) and (_split_of(child.name) or re.match("(?i)mind|ebnerd", child.name))):
                yield from _walk(child, folders)


def _by_split(source: Path, found: list[_Found]) -> dict[str, list[_Found]]:
    if not found:
        names = [child.name for child in children(source)]
        hint = " Save spreadsheets as CSV." * any(name.lower().endswith(SPREADSHEETS) for name in names)
        raise KerasrecError(
            f"{source} holds no click log: no behaviors.tsv (MIND), behaviors.parquet (EB-NeRD), or events.csv, "
            f".tsv, .parquet or .jsonl (your own). It holds: {', '.join(names[:10]) or 'nothing'}.{hint} "
            "Tables with other names take --articles and --events."
        )
    logs: dict[str, list[_Found]] = {}
    for part in found:
        logs.setdefault(part.split, []).append(part)
    for part in logs.pop(WHOLE, []) if len(logs) > 1 else []:
        logger.warning("%s is ignored: its path names no split.", part.file)
    for split, (first, *others) in logs.items():
        elsewhere = [part.table for part in others if part.folders is not first.folders]
        if rival := next(iter(elsewhere), None) or _rival([part.table for part in logs[split]]):
            raise KerasrecError(
                f"{source} holds more than one {split or 'click'} log: {first.table} and {rival}. "
                "Name the one to use, or move the other away. To read both as one log, name them with --events."
            )
    return logs


def _rival(tables: list[File]) -> File | None:
    """The first table that is no further part of the first: one of another name, or a copy in another format."""
    stems: dict[str, File] = {}
    roles = [_role(table.name)[0] for table in tables]
    for table, role in zip(tables, roles, strict=True):
        other_name = role != roles[0] and role in (*EVENTS, *ARTICLES)
        copy = stems.setdefault(split_name(table)[0] if _is_table(table) else table.name, table) is not table
        if other_name or copy or (role in BEHAVIORS and table is not tables[0]):
            return table
    return None


def _describe(split: str, parts: list[_Found]) -> Log:
    file, table, folders = parts[0]
    catalogue = _catalogue(folders, split)
    if not (articles := tuple(file for table in catalogue for file in table_files(table))):
        raise KerasrecError(f"{table} has no articles beside it: no news.tsv, articles.csv or articles.parquet.")
    if rival := _rival(catalogue):
        raise KerasrecError(f"There are two articles tables, {catalogue[0]} and {rival}. Move one away.")
    if _role(table.name)[0] not in BEHAVIORS:
        return Log("events", tuple(part.file for part in parts), articles)
    if split_name(file)[1] not in PARQUET or _role(catalogue[0].name)[0] == "news":
        return Log("mind", (file,), articles)
    if not (histories := _named(list(filter(_is_table, children(folders[-1]))), ("history",))):
        raise KerasrecError(f"{file} has no history.parquet beside it.")
    return Log("ebnerd", (file,), articles, histories[0])


def _catalogue(folders: list[File], split: str | None = None) -> list[File]:
    """The articles in a log's folder or, if that is named after a split or after the log, one folder up."""
    nested = _split_of(folders[-1].name) or _role(folders[-1].name)[0] in EVENTS
    for folder in folders[:-3:-1] if nested else folders[-1:]:
        named = _named(_unpacked(children(folder)), ARTICLES)
        if named := [table for table in named if split is None or _role(table.name)[1] in (split, WHOLE)]:
            return list(filter(_is_table, named)) or named
    return []


def _is_table(file: File) -> bool:
    return split_name(file)[1] in SUFFIXES and file.is_file()


def _unpacked(inside: list[File]) -> list[File]:
    """The tables, folders and zips, less any zip that lies unpacked beside itself."""
    stems = {split_name(child)[0] for child in inside if _is_table(child) or child.is_dir()}
    zips = [child for child in inside if is_zip(child) and Path(split_name(child)[0]).stem not in stems]
    return [child for child in inside if _is_table(child) or child.is_dir() or child in zips]


def _named(tables: list[File], roles: tuple[str, ...]) -> list[File]:
    return [table for table in tables if _role(table.name)[0] in roles]


def _role(name: str) -> tuple[str, str]:
    """What a name says that a file holds, and of which split: `train_events_2024-03-13.csv` gives events and train."""
    words = re.findall(r"[^\W\d_]+", split_name(Path(name.lower().removesuffix(".zip")))[0])
    split = next((SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES), WHOLE)
    return " ".join(word for word in words if word not in SPLIT_NAMES and word not in _NUMBERING), split


def _split_of(name: str) -> str:
    """The split that a folder's or zip's name ends in, as `MINDsmall_dev.zip` does."""
    words = [word for word in re.findall(r"[^\W_]+", name.lower().removesuffix(".zip")) if not word.isdigit()]
    return SPLIT_NAMES.get(words[-1], WHOLE) if words else WHOLE
