"""The log, and what is kept beside it."""

import hashlib
import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import batched
from typing import Any, NamedTuple, Self

import sqlalchemy as sql

from kerasrec.store import migrations
from kerasrec.store.address import Address
from kerasrec.store.database import Database, StoreError
from kerasrec.store.entries import DAY, DRIFT, Entry, Kind, now
from kerasrec.store.tables import catalogue, head, log, snapshots

CHUNK = 10_000
"""Rows that are read or deleted at once, so that no transaction lasts long."""
IS_EVENT = log.c.kind == Kind.EVENT.value
IS_ARTICLE = log.c.kind == Kind.ARTICLE.value
IS_CHANGE = log.c.kind.in_([kind.value for kind in Kind if kind is not Kind.EVENT])

_LOCK = head.update().values(written=sql.bindparam("now")).returning(head.c.number)
_ADVANCE = head.update().values(number=sql.bindparam("last"))
_INSERT = log.insert().returning(log.c.number)  # with `returning`, the rows go in one statement
_TAKEN = sql.select(log.c.key).where(IS_EVENT, log.c.key.in_(sql.bindparam("keys", expanding=True)))
_AFTER = (
    sql.select(*(log.c[name] for name in Entry.__dataclass_fields__))
    .where(log.c.number > sql.bindparam("after"), log.c.number <= sql.bindparam("until"))
    .order_by(log.c.number)
    .limit(sql.bindparam("most"))
)


class Snapshot(NamedTuple):
    number: int
    time: int
    data: bytes


class Store:
    """Each write is one transaction, and is on the disk when the call returns. Threads and processes may share a store.

    Args:
        address: An SQLite file, or a `postgresql://` URL.
        create: Make the store if it is missing. A file is readable by its owner alone.

    Attributes:
        writable: Whether the latest write succeeded.
    """

    def __init__(self, address: Address, create: bool = True) -> None:
        self.database = Database(address, create)
        self.name, self.writable = self.database.name, True
        try:
            migrations.prepare(self.database, create)
            self._salt = self._scalar(sql.select(head.c.salt))
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.database.close()

    def last_number(self) -> int:
        return self._scalar(sql.select(head.c.number))

    def last_event_time(self) -> int | None:
        with self.database.transaction() as connection:
            return _latest_time(connection, log.c.kind + "" == Kind.EVENT.value)  # the index on kinds would be slower

    def append(self, entries: Sequence[Entry]) -> None:
        """Adds entries, and gives each its number. An event whose id is taken is left out, and keeps the number 0."""
        with self._writing() as (connection, last):
            _append(connection, last, entries)

    def probe(self) -> None:
        """Tries a write, for `writable`. After a failure it is a large one, since a full disk may take a small one."""
        with self._writing() as (connection, last):
            if not self.writable:
                connection.execute(snapshots.insert(), {"name": "", "number": last, "time": 0, "data": bytes(2**18)})
                connection.execute(snapshots.delete().where(snapshots.c.name == ""))

    def entries(
        self, *conditions: sql.ColumnElement[bool], after: int = 0, until: int = 2**62
    ) -> Iterator[list[Entry]]:
        """Those that meet the conditions, in order and in chunks. A damaged one is passed over with a warning.

        None is dated later than now. One that a wrong clock put in the future takes the time of the entry before it.
        """
        query = _AFTER.where(*conditions) if conditions else _AFTER
        while True:
            with self.database.transaction() as connection:
                rows = connection.execute(query, {"after": after, "until": until, "most": CHUNK}).all()
                entries = [entry for row in rows if (entry := self._parsed(row))]
                _redate(connection, entries)
            if entries:
                yield entries
            if len(rows) < CHUNK:
                return
            after = rows[-1].number

    def all(self, *conditions: sql.ColumnElement[bool]) -> list[Entry]:
        return [entry for entries in self.entries(*conditions) for entry in entries]

    def warn(self, number: int, cause: str) -> None:
        message = "%s: the row of %s with number %d is passed over, since %s"
        logging.getLogger("kerasrec").warning(message, self.name, log.name, number, cause)

    def pseudonym(self, reader: str) -> str:
        """What an erasure keeps in place of the id. It lets a server recognise the reader in any model's file."""
        return hashlib.blake2s(f"{self._salt}{reader}".encode(errors="replace"), digest_size=16).hexdigest()

    def forget(self, reader: str) -> int:
        """Erases a reader's events and every snapshot, tells the replicas, and returns how many events there were."""
        with self._writing() as (connection, last):
            count = connection.execute(log.delete().where(log.c.reader == reader)).rowcount
            connection.execute(snapshots.delete())
            _append(connection, last, [Entry(Kind.ERASURE, self.pseudonym(reader))])
        self.database.scrub()  # for a count of zero too, so that a second call finishes an interrupted one
        return count

    def expire(self, cutoff: int) -> None:
        """Deletes the events and the snapshots that are older than `cutoff`."""
        oldest = sql.select(log.c.number).where(IS_EVENT, log.c.time < cutoff).limit(CHUNK)
        numbers: Sequence[int] = range(CHUNK)
        while len(numbers) == CHUNK:
            with self.database.transaction() as connection:  # the search needs no lock
                numbers = connection.execute(oldest).scalars().all()
            with self._writing() as (connection, _):
                connection.execute(log.delete().where(log.c.number.in_(numbers)))
                connection.execute(snapshots.delete().where(snapshots.c.time < cutoff))

    def snapshot(self, name: str) -> Snapshot | None:
        """One that was taken while the clock was ahead does not count."""
        columns = snapshots.c.number, snapshots.c.time, snapshots.c.data
        query = sql.select(*columns).where(snapshots.c.name == name, snapshots.c.time <= now() + DRIFT)
        with self.database.transaction() as connection:
            return next((Snapshot(*row) for row in connection.execute(query).all()), None)

    def save_snapshots(self, parts: dict[str, bytes], number: int, time: int) -> bool:
        """Replaces snapshots, and drops those that no server has renewed for a day.

        It refuses, and returns false, if a reader was erased after the entry `number`: they may still be in the parts.
        """
        erasures = sql.select(log.c.number).where(log.c.kind == Kind.ERASURE.value, log.c.number > number)
        with self._writing() as (connection, _):
            if connection.execute(erasures.limit(1)).all():
                return False
            connection.execute(snapshots.delete().where(snapshots.c.name.in_(parts) | (snapshots.c.time < time - DAY)))
            for name, data in parts.items():
                connection.execute(snapshots.insert(), {"name": name, "number": number, "time": time, "data": data})
        return True

    def catalogue(self) -> bytes | None:
        return self._scalar(sql.select(catalogue.c.data))

    def save_catalogue(self, data: bytes, corrections: Sequence[Entry]) -> None:
        with self._writing() as (connection, last):
            connection.execute(catalogue.delete())
            connection.execute(catalogue.insert(), {"data": data})
            _append(connection, last, corrections)

    @contextmanager
    def _writing(self) -> Iterator[tuple[sql.Connection, int]]:
        """A transaction that holds the log's lock, and the number of the last entry."""
        try:
            with self.database.writing(patient=self.writable) as connection:
                yield connection, connection.execute(_LOCK, {"now": now()}).scalar_one()
        except StoreError:
            self.writable = False
            raise
        self.writable = True

    def _scalar(self, query: sql.Select) -> Any:
        with self.database.transaction() as connection:
            return connection.execute(query).scalar()

    def _parsed(self, row: sql.Row) -> Entry | None:
        kind, key, body, *rest = row
        try:
            entry = Entry(Kind(kind), key, json.loads(body), *rest)
            entry.check()
        except (ValueError, TypeError, RecursionError) as error:
            self.warn(row.number, f"it is damaged: {error}")
            return None
        return entry


def _append(connection: sql.Connection, last: int, entries: Sequence[Entry]) -> None:
    ids = [entry.key for entry in entries if entry.kind is Kind.EVENT and entry.key]
    taken = {key for keys in batched(ids, CHUNK, strict=False) for key in connection.scalars(_TAKEN, {"keys": keys})}
    rows = []
    for entry in entries:
        if entry.kind is Kind.EVENT and entry.key:
            if entry.key in taken:
                continue
            taken.add(entry.key)
        entry.number = last = last + 1
        rows.append(entry.as_row())
    if rows:
        connection.execute(_INSERT, rows)
        connection.execute(_ADVANCE, {"last": last})


def _redate(connection: sql.Connection, entries: list[Entry]) -> None:
    present, previous = now(), None
    for entry in entries:
        if entry.time > present + DRIFT:
            entry.time = previous or _latest_time(connection, log.c.number < entry.number) or present
        entry.time = previous = min(entry.time, present)


def _latest_time(connection: sql.Connection, condition: sql.ColumnElement[bool]) -> int | None:
    """That of the last such entry that is not dated in the future."""
    query = sql.select(log.c.time).where(condition, log.c.time <= now() + DRIFT).order_by(log.c.number.desc())
    return connection.execute(query.limit(1)).scalar()
