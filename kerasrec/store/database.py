"""Connections, and all that differs between SQLite and PostgreSQL."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sql

from kerasrec.errors import KerasrecError
from kerasrec.store.address import Address, is_store, is_url, without_password

APPLICATION_ID = int.from_bytes(b"krec")
PATIENCE = 3.0
"""Seconds to wait for another's lock."""


class StoreError(KerasrecError):
    """The store cannot be read or written."""


class Database:
    """A pool of connections that threads may share.

    Attributes:
        name: What messages call it.
    """

    def __init__(self, address: Address, create: bool) -> None:
        self.is_file, self._writer = not is_url(address), threading.Lock()
        self.name = str(Path(address).expanduser().absolute()) if self.is_file else without_password(address)
        with self._guarded():
            self._engine = _sqlite(Path(self.name), create) if self.is_file else _postgresql(str(address))

    def close(self) -> None:
        """When the last connection to a file closes, SQLite moves its write-ahead log into it."""
        self._engine.dispose()

    @contextmanager
    def transaction(self) -> Iterator[sql.Connection]:
        """Commits if the block succeeds."""
        with self._guarded(), self._engine.begin() as connection:
            yield connection

    @contextmanager
    def writing(self, patient: bool) -> Iterator[sql.Connection]:
        """A transaction for one of this process's threads at a time, so that waiting writers hold no connections."""
        if not self._writer.acquire(timeout=PATIENCE if patient else PATIENCE / 10):
            raise StoreError(f"Cannot use the store {self.name}: it is locked.")
        try:
            with self.transaction() as connection:
                yield connection
        finally:
            self._writer.release()

    @contextmanager
    def migration(self, version: int) -> Iterator[sql.Connection]:
        """A transaction that may change the tables, and that no other such runs beside."""
        with self.transaction() as connection:
            if self.is_file:  # kerasrec 0.2 reads these two marks, and so refuses the file by name
                marks = f"PRAGMA application_id = {APPLICATION_ID}", f"PRAGMA user_version = {version}"
                for statement in "PRAGMA journal_mode = WAL", "BEGIN IMMEDIATE", *marks:
                    connection.exec_driver_sql(statement)
            else:
                connection.execute(sql.select(sql.func.pg_advisory_xact_lock(APPLICATION_ID)))
            yield connection

    def scrub(self) -> None:
        """Clears away what is left of deleted rows.

        In SQLite, copies linger in pages that were split and in the write-ahead log, and rewriting both is the only
        cure. PostgreSQL's own vacuum frees their space.
        """
        if self.is_file:
            with self.transaction() as connection:
                connection.exec_driver_sql("VACUUM")
                if connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
                    raise StoreError(f"Another program is reading {self.name}, so old copies remain in it. Try again.")

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sql.exc.SQLAlchemyError) as error:
            # The first line of the driver's own message. The rest would quote a statement with readers' data.
            cause = str(getattr(error, "orig", error)).partition("\n")[0].rstrip(".")
            raise StoreError(f"Cannot use the store {self.name}: {cause}.") from error


def _sqlite(path: Path, create: bool) -> sql.Engine:
    if not path.exists():
        if not create:
            raise StoreError(f"There is no store at {path}.")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(0o600)
    engine = sql.create_engine(sql.URL.create("sqlite", database=str(path)), connect_args={"timeout": PATIENCE})

    @sql.event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        connection.executescript("PRAGMA synchronous = FULL; PRAGMA secure_delete = ON")
        connection.text_factory = lambda text: text.decode(errors="replace")  # one damaged row must not fail a query

    return engine


def _postgresql(address: str) -> sql.Engine:
    try:
        url = sql.make_url(address)
    except ValueError:
        url = None
    if not (url and is_store(address)):
        raise StoreError(f"A store is a file or postgresql://USER@HOST/DATABASE, not {without_password(address)}.")
    # A replica that freezes in a write must not hold the others up for ever, nor a lost database hang a replica.
    limits = f"-c lock_timeout={max(int(PATIENCE * 1000), 1)} -c idle_in_transaction_session_timeout=20s"
    options = f"{limits} -c synchronous_commit=on {url.query.get('options', '')}"
    defaults = {"connect_timeout": "5", "tcp_user_timeout": "10000"}
    url = url.set(drivername="postgresql+psycopg", query={**defaults, **url.query, "options": options})
    try:
        return sql.create_engine(url, pool_pre_ping=True, isolation_level="READ COMMITTED")
    except ImportError as error:
        raise StoreError('PostgreSQL needs psycopg. Install it with: pip install "psycopg[binary]"') from error
