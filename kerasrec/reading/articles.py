"""Articles tables of every format."""

import logging
import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np

from kerasrec.data.log import FIELDS, Articles
from kerasrec.reading.options import ReadOptions
from kerasrec.reading.schemas import ARTICLES, parse_columns
from kerasrec.reading.sources import Source, read_table
from kerasrec.reading.table import Table, factorize, strings
from kerasrec.reading.times import parse_times

logger = logging.getLogger("kerasrec")


def read_catalogue(source: Source, options: ReadOptions) -> Articles:
    """Reads one articles table. A repeated row counts once, and two different rows with one id are an error."""
    table = read_table(source, ARTICLES, options)
    table.require("article_id")
    named = parse_columns(options.columns)
    absent = [field for field in ("abstract", "category", "published") if field not in {*table.columns, *named}]
    if "title" in named and absent and table.unread:  # one unusual name suggests more
        wanted, others = " or ".join(absent), ", ".join(table.unread)
        logger.warning("%s has no column for %s. If one is among %s, see --columns.", table.name, wanted, others)
    columns = [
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
            earlier = f"{table.unit} {table.lines[firsts[codes[row]]]}"
            raise table.fault(row, f"article {columns[0][row]!r} is also on {earlier}, with other content. Keep one.")
        logger.warning("%s: repeated rows, each read once: %d.", table.name, repeats)
    return Articles(*(column[firsts] for column in columns))


def union(catalogues: Sequence[Articles]) -> Articles:
    """Every article once, as the first catalogue that holds it describes it."""
    distinct = list(dict.fromkeys(catalogues))
    if len(distinct) == 1:
        return distinct[0]
    columns = [np.concatenate([getattr(part, name) for part in distinct]) for name in FIELDS.values()]
    firsts = np.sort(np.unique(columns[0], return_index=True)[1])
    return Articles(*(column[firsts] for column in columns))


def _text(table: Table, field: str) -> np.ndarray:
    """Text in one Unicode form, since macOS stores accents apart and web pages bring no-break spaces."""
    texts = strings(table.text(field))
    return np.array([unicodedata.normalize("NFC", text).replace("\xa0", " ") for text in texts], object)


def _one_spelling(table: Table, field: str) -> np.ndarray:
    """Labels, where those that differ only in case, width or a final period take the commonest spelling."""
    labels = _text(table, field)
    commonest: dict[str, str] = {}
    spelling = {
        label: commonest.setdefault(unicodedata.normalize("NFKC", label).casefold().removesuffix("."), label)
        for label, _ in Counter(labels).most_common()
    }
    if merged := [f"{label!r} as {usual!r}" for label, usual in spelling.items() if label != usual]:
        logger.warning("%s: read the %s %s (%d such in all).", table.name, field, merged[0], len(merged))
    return np.array([spelling[label] for label in labels], object)
