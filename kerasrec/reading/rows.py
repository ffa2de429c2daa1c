"""The views and clicks of a publisher's log, in an order that does not depend on the files'."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kerasrec.data.dataset import SPLIT_NAMES, SPLITS
from kerasrec.data.log import UNKNOWN
from kerasrec.errors import KerasrecError
from kerasrec.reading.kinds import OTHER, UNLABELLED, read_kinds
from kerasrec.reading.options import ReadOptions
from kerasrec.reading.schemas import EVENTS
from kerasrec.reading.sources import Source, read_tables
from kerasrec.reading.strays import describe_strays, strays
from kerasrec.reading.table import TEXT, Column, Table, factorize, strings
from kerasrec.reading.times import parse_times

WHOLE = ""
"""In place of a split's name, for a log that is not divided."""
PARTS = (*SPLITS, WHOLE)


class Rows:
    """Arrays with a value per row, sorted by time, reader, impression id and article.

    `users`, `lists` and `items` index `user_ids`, `list_ids` and `item_ids`, and `parts` indexes `PARTS`. `places` are
    the rows' places in `table`, which has the files' order.
    """

    def __init__(self, sources: Mapping[str, Source], options: ReadOptions) -> None:
        self.other_events: Counter[str] = Counter()
        self.unlabelled: Table | None = None
        read = zip(sources, read_tables(list(sources.values()), EVENTS, options), strict=True)
        tables, kinds, parts = zip(*(self._sift(part, table, options) for part, table in read), strict=True)
        self.name = " and ".join(table.name for table in tables)
        times = np.concatenate([_times(table, options) for table in tables])
        table, far = Table.join(table.only("user_id", "impression_id", "article_id") for table in tables), strays(times)
        self.notes = []
        if far.any():
            cause = describe_strays(times, far)
            self.notes.append(f"{table.where(far.argmax())}: {cause} Such rows, set aside: {far.sum():,}.")
        table, times = table.filter(~far), times[~far]

        users, user_ids = _ranked(table.text("user_id"))
        lists, self.list_ids = _ranked(table.text("impression_id"))
        items, self.item_ids = _ranked(table.text("article_id"))
        self.table, self.user_ids = table.only(), strings(user_ids)
        self.places = order = _order(times, users, lists, items)
        self.times, self.users, self.lists, self.items = times[order], users[order], lists[order], items[order]
        self.kinds, self.parts = (np.concatenate(arrays)[~far][order] for arrays in (kinds, parts))

    def fault(self, row: np.integer, cause: str) -> KerasrecError:
        return self.table.fault(self.places[row], cause)

    def _sift(self, part: str, table: Table, options: ReadOptions) -> tuple[Table, np.ndarray, np.ndarray]:
        kinds, others = read_kinds(table, options)
        self.other_events += others
        table, kinds = table.filter(kinds != OTHER), kinds[kinds != OTHER]
        if not len(table):
            raise KerasrecError(f"{table.name}: no view or click has an article id.")
        table.require("article_id")
        if kinds[0] == UNLABELLED:
            self.unlabelled = table.only()
        return table, kinds, _parts(table, part)


def _ranked(column: Column) -> tuple[np.ndarray, pa.Array]:
    """Each value's place among the sorted distinct values, or `UNKNOWN` if it is empty, and those values."""
    codes, distinct = factorize(column)
    order = pc.sort_indices(distinct).to_numpy()
    empty = int(distinct[order[0]].as_py() == "")
    ranks = np.empty(len(order), np.int32)
    ranks[order] = np.arange(len(order)) + empty * UNKNOWN
    return ranks[codes], distinct.take(order[empty:])


def _order(times: np.ndarray, *others: np.ndarray) -> np.ndarray:
    """Sorts by time, and only the rows that share a time by the other keys."""
    order = np.argsort(times.view(np.int64), kind="stable")
    same = np.diff(times.view(np.int64)[order]) == 0
    tied = np.flatnonzero(np.r_[same, False] | np.r_[False, same])
    keys = pa.table({str(number): key[order[tied]] for number, key in enumerate((times, *others))})
    order[tied] = order[tied][pc.sort_indices(keys, [(name, "ascending") for name in keys.column_names])]
    return order


def _times(table: Table, options: ReadOptions) -> np.ndarray:
    """Spreadsheets often keep the date and the time of day in two columns."""
    if "date" in table.columns and pc.match_substring_regex(table.text("timestamp")[0], r"^\d\d?:\d\d").as_py():
        joined = pc.binary_join_element_wise(table.text("date"), table.text("timestamp"), pa.scalar(" ", TEXT))
        table = replace(table, columns={"timestamp": joined})
    return parse_times(table, "timestamp", options)


def _parts(table: Table, part: str) -> np.ndarray:
    """Each row's place in `PARTS`."""
    if part != WHOLE or "split" not in table.columns:
        return np.full(len(table), PARTS.index(part), np.int8)
    codes, distinct = factorize(table.text("split"))
    meanings = {name: PARTS.index(split) for name, split in SPLIT_NAMES.items()}
    parts = np.array([meanings.get(word.lower(), -1) for word in distinct.to_pylist()], np.int8)[codes]
    table.refuse(parts < 0, "split", "is not train, dev or test. To ignore the column, use --columns split=.")
    return parts
