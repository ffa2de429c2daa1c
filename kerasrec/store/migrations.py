"""Makes a new store, or brings an older one up to the current version, in one transaction."""

import secrets
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from itertools import batched
from typing import Any

import sqlalchemy as sql

from kerasrec.store import tables
from kerasrec.store.database import APPLICATION_ID, Database, StoreError
from kerasrec.store.entries import Entry, Kind, now

VERSION = 2
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def prepare(database: Database, create: bool) -> None:
    with database.transaction() as connection:
        found = _version(connection, database)
    if not (found or create):
        raise StoreError(f"There is no store at {database.name}.")
    if found < VERSION:
        with database.migration(VERSION) as connection:
            if not (found := _version(connection, database)):  # read again, since another process may have come first
                _create(connection)
            for version in range(found or VERSION, VERSION):
                _MIGRATIONS[version](connection)
            connection.execute(tables.head.update().values(version=VERSION))


def _version(connection: sql.Connection, database: Database) -> int:
    """0 for a database that has no store yet."""
    names = sql.inspect(connection).get_table_names()
    if tables.head.name in names:
        if (version := connection.execute(sql.select(tables.head.c.version)).scalar_one()) > VERSION:
            raise StoreError(
                f"{database.name} has format version {version}, but this kerasrec reads up to {VERSION}. "
                "Upgrade kerasrec."
            )
        return version
    if not (database.is_file and names):
        return 0
    if connection.exec_driver_sql("PRAGMA application_id").scalar() != APPLICATION_ID:
        raise StoreError(f"{database.name} is an SQLite file, but not a store of kerasrec.")
    return 1


def _create(connection: sql.Connection) -> None:
    tables.metadata.create_all(connection)
    connection.execute(tables.head.insert().values(version=VERSION, salt=secrets.token_hex(16), number=0, written=0))


def _from_version_1(connection: sql.Connection) -> None:
    """Version 1, always SQLite, had a table of articles and one of events."""
    _create(connection)
    for rows in batched(enumerate(_rows_of_version_1(connection), 1), 10_000, strict=False):
        connection.execute(tables.log.insert(), [row | {"number": number} for number, row in rows])
        connection.execute(tables.head.update().values(number=rows[-1][0]))
    for table in "articles", "events":
        connection.exec_driver_sql(f"DROP TABLE {table}")


def _rows_of_version_1(connection: sql.Connection) -> Iterator[dict[str, Any]]:
    for article in connection.exec_driver_sql("SELECT * FROM articles ORDER BY rowid").mappings():
        fields = {name: value for name, value in article.items() if (name, value) != ("published", "NaT")}
        yield Entry(Kind.ARTICLE, fields.pop("id"), fields, now()).as_row()
    query = "SELECT time, user, history, shown, clicked FROM events ORDER BY time, number"
    for time, reader, history, shown, clicked in connection.exec_driver_sql(query):
        # Nothing is parsed that need not be, so that a damaged row comes along as it is, and is named when it is read.
        given = "" if history == "[]" else f'"history": {history}, '
        body = f'{{{given}"shown": {shown}, "clicked": {clicked}}}'
        row = Entry(Kind.EVENT, reader=reader).as_row()
        yield row | {"body": body, "time": _micros(time), "clicks": int(clicked != "[]")}


def _micros(time: Any) -> Any:
    try:
        return (datetime.fromisoformat(time).replace(tzinfo=UTC) - _EPOCH) // timedelta(microseconds=1)
    except TypeError, ValueError:
        return str(time)


_MIGRATIONS: dict[int, Callable[[sql.Connection], None]] = {1: _from_version_1}
"""What makes the next version from each."""
