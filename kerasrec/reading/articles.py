"""Articles tables of every format."""

import json
import logging
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kerasrec.data.attributes import Attributes
from kerasrec.data.log import FIELDS, Articles
from kerasrec.errors import KerasrecError
from kerasrec.reading.options import ReadOptions
from kerasrec.reading.schemas import ARTICLES, EXPIRES, parse_columns
from kerasrec.reading.sources import Source, read_table
from kerasrec.reading.table import TEXT, Table, as_cells, factorize, strings
from kerasrec.reading.times import parse_times

logger = logging.getLogger("kerasrec")
_ENTITIES = pa.list_(pa.struct({"id": pa.string(), "text": pa.string()}))


def read_catalogue(source: Source, options: ReadOptions) -> Articles:
    """Reads one articles table. A repeated row counts once, and two different rows with one id are an error."""
    table = read_table(source, ARTICLES, options)
    table.require("article_id")
    named = parse_columns(options.columns)
    absent = [
        field for field in ("title", "abstract", "category", "published") if field not in {*table.columns, *named}
    ]
    if ("title" in named or "title" in absent) and absent and table.unread:  # one unusual name suggests more
        wanted, others = " or ".join(absent), ", ".join(table.unread)
        logger.warning("%s has no column for %s. If one is among %s, see --columns.", table.name, wanted, others)
    columns: list[Any] = [
        strings(table.text("article_id")),
        _text(table, "title"),
        _text(table, "abstract"),
        _one_spelling(table, "category"),
        _one_spelling(table, "subcategory"),
        parse_times(table, "published", options, required=False),
    ]
    codes, _ = factorize(table.text("article_id"))
    firsts = np.unique(codes, return_index=True)[1]
    if repeats := len(table) - len(firsts):
        comparable = [*columns[:-1], columns[-1].view(np.int64)]
        for row in np.flatnonzero(np.any([column != column[firsts[codes]] for column in comparable], axis=0))[:1]:
            earlier = table.where(firsts[codes[row]]).removeprefix(f"{table.name}, ")
            raise table.fault(row, f"article {columns[0][row]!r} is also on {earlier}, with other content. Keep one.")
        logger.warning("%s: repeated rows, each read once: %d.", table.name, repeats)
    attributes = _with_entities(_with_expiry(table, options), table.name)
    return Articles(**dict(zip(FIELDS.values(), columns, strict=True)), attributes=attributes).take(firsts)


def union(catalogues: Sequence[Articles]) -> Articles:
    """Every article once, as the first catalogue that holds it describes it."""
    distinct = list(dict.fromkeys(catalogues))
    if len(distinct) == 1:
        return distinct[0]
    columns = {name: np.concatenate([getattr(part, name) for part in distinct]) for name in FIELDS.values()}
    attributes = Attributes.joined([(part.attributes, len(part)) for part in distinct])
    return Articles(**columns, attributes=attributes).take(np.sort(np.unique(columns["ids"], return_index=True)[1]))


def _with_expiry(table: Table, options: ReadOptions) -> Attributes:
    """The other columns, with `expires` read as the times of publication are."""

    def read(name: str) -> pa.Array:
        if name != EXPIRES:
            return table.attributes[name]
        cells = replace(table, columns={name: as_cells(table.attributes[name])})
        return pa.array(parse_times(cells, name, options, required=False))

    return Attributes(table.attributes, read)


def _with_entities(columns: Attributes, table: str) -> Attributes:
    """Offers MIND's and EB-NeRD's entities under one name, and unpacks MIND's JSON."""
    sources = {name: name for name in columns}
    for name in columns:
        usual = name.lower().replace(" ", "_")
        if usual in ("title_entities", "ner_clusters", "abstract_entities"):
            sources.setdefault(usual if usual == "abstract_entities" else "entities", name)

    def read(name: str) -> pa.Array:
        column = columns[sources[name]]
        is_text = column.type in (TEXT, pa.string())
        if name not in ("entities", "abstract_entities") or not is_text:
            return column
        if not pc.all(pc.match_substring_regex(column, r'^(\[\]|)$|^\[\{.*"WikidataId"'), min_count=0).as_py():
            return column
        try:
            rows = [json.loads(cell or "[]") for cell in column.to_pylist()]
            mentions = [[(one["WikidataId"], form) for one in row for form in one["SurfaceForms"]] for row in rows]
            return pa.array(mentions, _ENTITIES)
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise KerasrecError(f"{table}: {sources[name]!r} does not hold entities as MIND's do: {error!r}") from None

    return Attributes(sources, read)


def _text(table: Table, field: str) -> np.ndarray:
    """Text in one Unicode form, since macOS stores accents apart and web pages bring no-break spaces."""
    codes, texts = factorize(table.text(field))
    return np.array([unicodedata.normalize("NFC", text).replace("\xa0", " ") for text in strings(texts)], object)[codes]


def _one_spelling(table: Table, field: str) -> np.ndarray:
    """Labels, where those that differ only in case, width or a final period take the commonest spelling."""
    codes, distinct = factorize(pa.array(_text(table, field), TEXT))
    labels = strings(distinct)
    commonest: dict[str, str] = {}
    spelling = {
        label: commonest.setdefault(unicodedata.normalize("NFKC", label).casefold().removesuffix("."), label)
        for label in labels[np.argsort(-np.bincount(codes), kind="stable")]
    }
    if merged := [f"{label!r} as {usual!r}" for label, usual in spelling.items() if label != usual]:
        logger.warning("%s: read the %s %s (%d such in all).", table.name, field, merged[0], len(merged))
    return np.array([spelling[label] for label in labels], object)[codes]
