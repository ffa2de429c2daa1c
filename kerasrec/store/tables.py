"""The tables of the store's current version. Their names have a prefix, since a database may hold others."""

from sqlalchemy import BigInteger, Column, Index, Integer, LargeBinary, MetaData, Table, Text

metadata = MetaData()

head = Table(
    "kerasrec_head",
    metadata,
    Column("version", Integer, nullable=False),
    Column("salt", Text, nullable=False),
    Column("number", BigInteger, nullable=False),
    Column("written", BigInteger, nullable=False),
)
"""One row, with the number of the last entry. Every write locks it first, and holds it until it commits.

So entries become visible in the order of their numbers, and a replica that has read one has missed none before it.
A sequence would not do: PostgreSQL hands out its numbers before the commits, which may then come in any order.
"""

log = Table(
    "kerasrec_log",
    metadata,
    Column("number", BigInteger().with_variant(Integer, "sqlite"), primary_key=True, autoincrement=False),
    Column("kind", Text, nullable=False),
    Column("key", Text),
    Column("body", Text, nullable=False),
    Column("time", BigInteger, nullable=False),
    Column("reader", Text),
    Column("experiment", Text),
    Column("model", Text),
    Column("answer", Text),
    Column("clicks", Integer, nullable=False),
    Index("kerasrec_log_by_key", "kind", "key"),
    Index("kerasrec_log_by_reader", "reader"),
)

snapshots = Table(
    "kerasrec_snapshots",
    metadata,
    Column("name", Text, primary_key=True),
    Column("number", BigInteger, nullable=False),
    Column("time", BigInteger, nullable=False),
    Column("data", LargeBinary, nullable=False),
)
"""Parts of a server's memory, each as it was after the entry `number`. Any of them can be made again from the log."""

catalogue = Table("kerasrec_catalogue", metadata, Column("data", LargeBinary, nullable=False))
"""At most one row: every article that a server has had from its files, as Parquet."""
