"""Opens a data set: a folder, a zip, a known name, or a pair of tables."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from functools import cache, partial
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from kerasrec.data.dataset import Dataset
from kerasrec.data.log import Articles, Impressions
from kerasrec.errors import KerasrecError
from kerasrec.reading.articles import read_catalogue, union
from kerasrec.reading.caching import Splits, cached
from kerasrec.reading.discovery import Log, find_logs
from kerasrec.reading.download import RELEASES, download, known_zips
from kerasrec.reading.ebnerd import read_ebnerd
from kerasrec.reading.events import read_events
from kerasrec.reading.files import File, stamp, table_files
from kerasrec.reading.mind import read_mind
from kerasrec.reading.options import ReadOptions
from kerasrec.reading.rows import WHOLE
from kerasrec.reading.sources import Part
from kerasrec.reading.times import recent
from kerasrec.store.address import is_store, without_password

__all__ = ["Dataset", "ReadOptions", "load_dataset", "read_articles"]

type _One = str | PathLike[str] | pd.DataFrame
type TableLike = _One | Sequence[_One] | Sequence[Mapping[str, Any]]
"""A file, a folder, a zip, a glob or a DataFrame; a list of those, which make one table; or a list of dicts."""


def load_dataset(
    source: str | PathLike[str] | None = None,
    *,
    articles: TableLike | None = None,
    events: TableLike | None = None,
    **options: Any,
) -> Dataset:
    """Opens MIND, EB-NeRD or your own logs. The format is recognised from the files.

    Args:
        source: A data set's root or one split, as a folder or a zip, or a log with its articles beside it. A name such
            as `MINDsmall` is downloaded, unless a path of that name exists. Or a server's store.
        articles: In place of `source`, an articles table: a file, a folder, a glob or a DataFrame, a list of those,
            or a list of dicts.
        events: The events table that goes with `articles`.
        **options: Fields of `ReadOptions`. `columns` may also be a mapping from fields to column names.

    Example:
        >>> data = load_dataset(articles="logs/articles.csv", events="logs/events.csv", timezone="Europe/Oslo")
        >>> data.split_names
        ('train', 'dev')
    """
    settings = _settings(options)
    if source is None and articles is not None and events is not None:
        catalogue = _parts(articles)
        log = _parts(events, without=catalogue)
        name = log[0].name if len(log) == 1 and isinstance(log[0], File) else "events"
        return _own_logs(name, {WHOLE: log}, [catalogue], settings, single=True)
    if not source or articles is not None or events is not None:
        raise KerasrecError("Give either a data set's path or name, or both `articles` and `events`.")
    if is_store(source):
        return _store(source, settings)
    path = Path(source).expanduser()
    if not path.exists():
        if not (zips := known_zips(str(source))):
            raise KerasrecError(f"{source} does not exist, and is none of the known names: {', '.join(RELEASES)}.")
        downloads = {split: cache(partial(_downloaded, name)) for split, name in zips.items()}
        return _benchmark(str(source), downloads, settings, single=len(zips) == 1)
    logs, single = find_logs(path)
    name = path.resolve().name.removesuffix(".zip")
    if len(formats := {log.format for log in logs.values()}) > 1:
        raise KerasrecError(f"{source} mixes the formats {' and '.join(sorted(formats))}. Name one data set's folder.")
    if formats == {"events"}:
        catalogues = list({str(log.articles): log.articles for log in logs.values()}.values())
        return _own_logs(name, {split: log.events for split, log in logs.items()}, catalogues, settings, single)
    return _benchmark(name, {split or "train": partial(logs.__getitem__, split) for split in logs}, settings, single)


def read_articles(source: TableLike, **options: Any) -> Articles:
    """Reads an articles table: MIND's `news.tsv`, a CSV, TSV, Parquet or JSON Lines file, or a DataFrame.

    A folder, a glob, a list of those or a list of dicts is one table. `options` are fields of `ReadOptions`.
    """
    return read_catalogue(_parts(source), _settings(options))


def modified(source: TableLike) -> int:
    """When the latest of a table's files was written, in microseconds since 1970."""
    return max((stamp(part)[1] // 1000 for part in _parts(source) if isinstance(part, File)), default=0)


def _benchmark(name: str, logs: Mapping[str, Callable[[], Log]], options: ReadOptions, single: bool) -> Dataset:
    """MIND or EB-NeRD, whose splits stand alone. Each is located and read when first used."""
    catalogues: dict[str, Articles] = {}

    def catalogue(split: str) -> Articles:
        file = logs[split]().articles
        if str(file) not in catalogues:
            catalogues[str(file)] = read_catalogue(file, options)
        return catalogues[str(file)]

    def read(split: str) -> Impressions:
        log, articles = logs[split](), catalogue(split)
        [file] = log.events
        parse = partial(read_mind, file) if log.history is None else partial(read_ebnerd, file, log.history)
        whole = _finish(cached({split: log.files}, options, articles, lambda: {WHOLE: parse(articles, options)}))[WHOLE]
        return whole.take(recent(whole, options, str(file)))

    readers = {split: partial(read, split) for split in logs}
    return Dataset(name, readers, lambda: union([catalogue(split) for split in logs]), single)


def _own_logs(
    name: str,
    events: Mapping[str, tuple[Part, ...]],
    catalogues: Sequence[tuple[Part, ...]],
    options: ReadOptions,
    single: bool,
) -> Dataset:
    """Events tables, which are read at once: their splits depend on each other and on their contents."""
    articles = union([read_catalogue(source, options) for source in catalogues])
    read = partial(read_events, events, articles, options)
    tables: dict[str, Any] = {**events, **{f"articles {number}": table for number, table in enumerate(catalogues)}}
    on_disk = all(isinstance(part, File) for table in tables.values() for part in table)
    return _dataset(name, cached(tables, options, articles, read) if on_disk else read(), articles, single)


def _store(address: str | PathLike[str], options: ReadOptions) -> Dataset:
    """What a server collected. It is never cached, so that a reader who is erased there leaves no copy."""
    from kerasrec.reading.stores import read_store  # SQLAlchemy is slow to import

    articles, events, options = read_store(address, options)
    splits = read_events({WHOLE: events}, articles, options)
    return _dataset(Path(without_password(address)).name, splits, articles, single=True)


def _dataset(name: str, splits: Splits, articles: Articles, single: bool) -> Dataset:
    splits = _finish(splits)
    readers = {split or "train": partial(splits.__getitem__, split) for split in splits}
    return Dataset(name, readers, lambda: articles, single and len(splits) == 1)


def _finish(splits: Splits) -> Splits:
    """Warns of each note once, and hands back the memory that parsing used."""
    for note in dict.fromkeys(note for log in splits.values() for note in log.notes):
        logging.getLogger("kerasrec").warning(note)
    pa.default_memory_pool().release_unused()
    return splits


def _downloaded(filename: str) -> Log:
    logs, _ = find_logs(download(filename))
    return next(iter(logs.values()))


def _parts(table: TableLike, without: Sequence[Part] = ()) -> tuple[Part, ...]:
    """The files and DataFrames of a table. A file counts once, and a folder's or glob's files in `without` do not."""
    given: list[Any] = list(table) if isinstance(table, list | tuple) else [table]
    if not given:
        raise KerasrecError("The list of tables or rows is empty.")
    if all(isinstance(row, Mapping) for row in given):
        return (pd.DataFrame(given, dtype=object),)
    taken = {os.path.realpath(str(part)) for part in without if isinstance(part, File)}
    parts: dict[str | int, Part] = {}
    for number, one in enumerate(given):
        if isinstance(one, pd.DataFrame):
            parts[number] = one
        elif not isinstance(one, str | PathLike):
            raise KerasrecError(f"A table must be a path or a pandas DataFrame, not a {type(one).__name__}.")
        else:
            path = Path(one).expanduser()
            files = {os.path.realpath(str(file)): file for file in table_files(path)}
            if not (files := {real: file for real, file in files.items() if real not in taken or file is path}):
                raise KerasrecError(f"{one} holds or matches no CSV, Parquet or JSON Lines file.")
            parts.update(files.items())
    return tuple(parts.values())


def _settings(options: dict[str, Any]) -> ReadOptions:
    names = [field.name for field in fields(ReadOptions)]
    if unknown := [name for name in options if name not in names]:
        raise KerasrecError(f"There is no reading option {unknown[0]!r}. The options are {', '.join(names)}.")
    if isinstance(columns := options.get("columns"), Mapping):
        # Names are compared by their letters and digits, so a comma in one can go.
        options["columns"] = ",".join(f"{field}={name.replace(',', '')}" for field, name in columns.items())
    return ReadOptions(**options)
