"""A server's store as a publisher's two tables."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from kerasrec.data.attributes import Attributes
from kerasrec.data.log import FIELDS, Articles
from kerasrec.errors import KerasrecError
from kerasrec.reading.articles import read_catalogue
from kerasrec.reading.formats import from_series
from kerasrec.reading.options import ReadOptions
from kerasrec.store.address import Address
from kerasrec.store.database import StoreError
from kerasrec.store.entries import Entry, fold
from kerasrec.store.store import IS_ARTICLE, IS_EVENT, Store

_EVENT_FIELDS = ("user_id", "timestamp", "impression_id", "article_id", "clicked")


def read_store(address: Address, options: ReadOptions) -> tuple[Articles, pd.DataFrame, ReadOptions]:
    """The articles, a row for each view and click, and `options` without what describes the user's own files."""
    with Store(address, create=False) as store:
        frames = [pd.DataFrame(_rows(entries)) for entries in store.entries(IS_EVENT)]
        if not frames:
            raise KerasrecError(f"{store.name} holds no events yet. Post what readers see and click to /events.")
        posted: dict[str, dict[str, Any]] = {}
        fold(store.all(IS_ARTICLE), posted)
        articles = _corrected(filed_articles(store), posted)
    events = pd.concat(frames, ignore_index=True)
    events["timestamp"] = pd.to_datetime(events["timestamp"], unit="us", utc=True)
    columns = ",".join([*(f"{name}={name}" for name in _EVENT_FIELDS), "split=", "date="])
    return articles, events, replace(options, columns=columns, click_events="", view_events="")


def filed_articles(store: Store) -> Articles:
    """Every article that the store's servers have had from their files."""
    if not (data := store.catalogue()):
        return Articles(*np.zeros((5, 0), object), np.zeros(0, "datetime64[us]"))  # type: ignore[call-arg]
    try:
        table = pyarrow.parquet.ParquetFile(pa.BufferReader(data), page_checksum_verification=True).read()
        own = {array: table[name].to_numpy() for name, array in FIELDS.items()}
    except (pa.ArrowException, OSError, KeyError, TypeError) as error:
        cure = "Delete it, and the server's next start writes it again"
        raise StoreError(f"{store.name}: the row of kerasrec_catalogue is damaged. {cure}.") from error
    further = [name for name in table.column_names if name not in FIELDS]
    return Articles(**own, attributes=Attributes(further, lambda name: table[name].combine_chunks()))


def as_parquet(articles: Articles) -> bytes:
    table, sink = pa.table({x: articles.column(x) for x in (*FIELDS, *articles.attributes)}), pa.BufferOutputStream()
    pyarrow.parquet.write_table(table, sink, write_page_checksum=True)
    return sink.getvalue().to_pybytes()


def _rows(entries: list[Entry]) -> Iterator[dict[str, Any]]:
    for entry in entries:
        shown, context = entry.body.get("shown", ()), entry.body.get("context", {})
        if "article" in entry.body:
            context = {**context, "current_article_id": entry.body["article"]}
        # A click that names its answer labels that very list, and any other the latest one that showed the article.
        name = entry.answer or (str(entry.number) if shown or not entry.reader else None)
        shared = {**context, "user_id": entry.reader, "timestamp": entry.time, "impression_id": name}
        for kind, ids in ("view", shown), ("page_view", entry.body.get("clicked", ())):
            yield from ({**shared, "article_id": article, "clicked": kind} for article in ids)


def _corrected(filed: Articles, posted: Mapping[str, Mapping[str, Any]]) -> Articles:
    """The filed articles and the posted ones, with each posted field in place of the file's."""
    rows = {name: row for row, name in enumerate(dict.fromkeys([*filed.ids, *posted]))}

    def column(name: str) -> pd.Series:
        values = filed.column(name).to_pylist() if filed.has(name) else []
        values += [None] * (len(rows) - len(values))
        for article, fields in posted.items():
            values[rows[article]] = fields.get(name, values[rows[article]])
        return pd.Series(values, dtype=object)

    own = pd.DataFrame({name: column(name) for name in FIELDS}).assign(article_id=list(rows))
    own["published"] = pd.to_datetime(own["published"], utc=True, format="ISO8601", errors="coerce")
    further = dict.fromkeys([*filed.attributes, *(name for fields in posted.values() for name in fields)])
    attributes = Attributes((name for name in further if name not in FIELDS), lambda name: from_series(column(name)))
    return replace(read_catalogue(own, ReadOptions()), attributes=attributes)
