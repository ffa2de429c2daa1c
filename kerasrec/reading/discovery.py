"""Finds a data set's files in a folder or zip."""

import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from kerasrec.data.dataset import SPLIT_NAMES
from kerasrec.errors import KerasrecError
from kerasrec.reading.events import WHOLE
from kerasrec.reading.files import File, open_zip, split_name
from kerasrec.reading.sources import PARQUET, SPREADSHEETS, SUFFIXES

BEHAVIORS = ("behaviors", "behaviours")
EVENTS = ("events", "interactions", "impressions", "clicks")
ARTICLES = ("news", "articles", "items")
DEPTH = 3


@dataclass(frozen=True)
class Log:
    """The files of one split."""

    format: str
    file: File
    articles: File
    history: File | None = None

    @property
    def files(self) -> list[File]:
        return [file for file in (self.file, self.articles, self.history) if file is not None]


def find_logs(source: Path) -> tuple[dict[str, Log], bool]:
    """The log of each split, or one under `WHOLE`, and whether `source` is a single split rather than a root."""
    source = source if source.name not in ("", "..") else source.resolve()
    parent = source.parent if source.parent.name else source.resolve().parent
    try:
        if source.is_dir() or _is_zip(source):
            found = list(_walk(source, [parent]))
        else:
            found = [(source, [parent.parent, parent])]
        logs = _by_split(source, found)
        _, folders = next(iter(logs.values()))
        named = _split_of(source.name) or len(folders) == 2 or WHOLE in logs
        return {split: _describe(*place) for split, place in logs.items()}, len(logs) == 1 and bool(named)
    except OSError as error:
        raise KerasrecError(f"{error.filename or source} cannot be read: {error.strerror}.") from error


def _walk(place: File, above: list[File]) -> Iterator[tuple[File, list[File]]]:
    """Yields each log with the folders that lead to it."""
    folders = [*above, open_zip(place) if isinstance(place, Path) and _is_zip(place) else place]
    children = _children(folders[-1])
    if logs := _tables(children, BEHAVIORS) or _tables(children, EVENTS) or _tables(children, ("",)):
        yield from ((log, folders) for log in logs)
    elif len(above) <= DEPTH:
        for child in children:
            if child.is_dir() or _is_packed_part(child):
                yield from _walk(child, folders)


def _is_packed_part(file: File) -> bool:
    """Whether a file is a zip that is named as part of a data set, and does not lie unpacked beside itself."""
    named = _split_of(file.name) or file.name.lower().startswith(("mind", "ebnerd"))
    return isinstance(file, Path) and bool(named) and _is_zip(file) and not file.with_suffix("").is_dir()


def _by_split(source: Path, found: list[tuple[File, list[File]]]) -> dict[str, tuple[File, list[File]]]:
    if not found:
        names = [child.name for child in _children(open_zip(source) if _is_zip(source) else source)]
        hint = " Save spreadsheets as CSV." * any(name.lower().endswith(SPREADSHEETS) for name in names)
        raise KerasrecError(
            f"{source} holds no click log: no behaviors.tsv (MIND), behaviors.parquet (EB-NeRD), or events.csv, "
            f".tsv, .parquet or .jsonl (your own). It holds: {', '.join(names[:10]) or 'nothing'}.{hint}"
        )
    splits = [
        next(filter(None, [_role(file)[1], *(_split_of(folder.name) for folder in folders[:0:-1])]), WHOLE)
        for file, folders in found
    ]
    logs: dict[str, tuple[File, list[File]]] = {}
    for split, (file, folders) in zip(splits, found, strict=True):
        if split == WHOLE and any(splits):
            logging.getLogger("kerasrec").warning("%s is ignored: its path names no split.", file)
        elif split in logs:
            raise KerasrecError(
                f"{source} holds more than one {split or 'click'} log: {logs[split][0]} and {file}. "
                "Name the one to use, or move the other away."
            )
        else:
            logs[split] = file, folders
    return logs


def _describe(file: File, folders: list[File]) -> Log:
    """Finds the articles beside a log or, if it lies in a split's folder, one folder up."""
    role, split = _role(file)
    for folder in folders[:-3:-1] if _split_of(folders[-1].name) else folders[-1:]:
        if tables := [table for table in _tables(_children(folder), ARTICLES) if _role(table)[1] in (split, WHOLE)]:
            break
    else:
        raise KerasrecError(f"{file} has no articles beside it: no news.tsv, articles.csv or articles.parquet.")
    if len(tables) > 1:
        raise KerasrecError(f"There are two articles tables, {tables[0]} and {tables[1]}. Move one away.")
    if role not in BEHAVIORS:
        return Log("events", file, tables[0])
    if split_name(file)[1] not in PARQUET or _role(tables[0])[0] == "news":
        return Log("mind", file, tables[0])
    if not (histories := _tables(_children(folders[-1]), ("history",))):
        raise KerasrecError(f"{file} has no history.parquet beside it.")
    return Log("ebnerd", file, tables[0], histories[0])


def _children(folder: File) -> list[File]:
    children: list[File] = [child for child in folder.iterdir() if not child.name.startswith((".", "__MACOSX", "~$"))]
    return sorted(children, key=lambda child: child.name)


def _tables(children: list[File], roles: tuple[str, ...]) -> list[File]:
    tables = [child for child in children if split_name(child)[1] in SUFFIXES and child.is_file()]
    return [table for table in tables if _role(table)[0] in roles and any(_role(table))]


def _role(file: File) -> tuple[str, str]:
    """What a file's name says that it holds, and of which split: `train_events.csv` gives events and train."""
    words = _words(split_name(file)[0])
    split = next((SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES), WHOLE)
    return " ".join(word for word in words if word not in SPLIT_NAMES), split


def _split_of(name: str) -> str:
    """The split that a folder's or zip's name ends in, as `MINDsmall_dev.zip` does."""
    words = _words(name.lower().removesuffix(".zip"))
    return SPLIT_NAMES.get(words[-1], WHOLE) if words else WHOLE


def _words(name: str) -> list[str]:
    return [word for word in re.findall(r"[^\W_]+", name) if not word.isdigit()]


def _is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and path.is_file()
