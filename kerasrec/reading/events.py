"""A publisher's own log: one row per article shown or clicked."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kerasrec.data.dataset import SPLIT_NAMES, SPLITS
from kerasrec.data.log import UNKNOWN, Articles, Impressions
from kerasrec.data.ragged import Ragged
from kerasrec.errors import KerasrecError
from kerasrec.reading.clicks import Clicks, draw_candidates
from kerasrec.reading.indexing import ArticleIndex, check_candidates, index_readers
from kerasrec.reading.options import ReadOptions
from kerasrec.reading.schemas import EVENTS, parse_columns
from kerasrec.reading.sources import Source, read_tables
from kerasrec.reading.table import TEXT, Table, factorize, strings
from kerasrec.reading.times import parse_times, recent

WHOLE = ""
"""In place of a split's name, for a log that is not divided."""
LONGEST_PAUSE = np.timedelta64(1, "h")
"""Rows of one reader and impression id belong together unless they are further apart. Some logs reuse their ids."""
_PARTS = (*SPLITS, WHOLE)
_NO_LABEL = -1
_YES = "1 true t yes y click clicked ja oui si sí sim wahr vrai waar sand sann sant verdadero verdadeiro vero"
_NO = "0 false f no n impression view shown nein nej nei nee non não falsch faux onwaar falsk usann falskt falso"
_LABELS = dict.fromkeys(_YES.split(), 1) | dict.fromkeys(_NO.split(), 0)  # spreadsheets translate TRUE and FALSE


class _Rows:
    """The rows of all of a log's files, as arrays."""

    def __init__(self, sources: Mapping[str, Source], index: ArticleIndex, options: ReadOptions) -> None:
        tables = read_tables(list(sources.values()), EVENTS, options)
        for table in tables:
            table.require("article_id")

        def joined(field: str) -> pa.ChunkedArray:
            return pa.chunked_array([part for table in tables for part in pa.chunked_array(table.text(field)).chunks])

        self.times = np.concatenate([_times(table, options) for table in tables])
        self.labels = np.concatenate([_labels(table) for table in tables])
        self.parts = np.concatenate([_parts(table, part) for table, part in zip(tables, sources, strict=True)])
        self.user_ids, self.users = index_readers(joined("user_id"))
        self.lists, self.list_ids = factorize(joined("impression_id"))
        self.listed = np.array(pc.not_equal(self.list_ids, ""))[self.lists]
        self.items, self.item_ids = factorize(joined("article_id"))
        self.articles = index.rows(self.item_ids)[self.items]
        self.tables = [table.only() for table in tables]
        self.name = " and ".join(table.name for table in tables)

    def origin(self, row: np.integer) -> Table:
        """A table of that one row, for a message."""
        for table in self.tables:
            if row < len(table):
                break
            row -= len(table)
        return replace(table, lines=table.lines[row : row + 1])

    def impressions(self) -> np.ndarray:
        """Numbers each row's impression, in order of appearance. Without an id, it is one reader at one time."""
        keys, _ = factorize(pa.array((self.users.astype(np.int64) * len(self.list_ids) + self.lists) * 4 + self.parts))
        order = np.lexsort((self.times, keys))
        pauses = np.diff(self.times[order]) > np.where(self.listed[order[1:]], LONGEST_PAUSE, 0 * LONGEST_PAUSE)
        groups = np.empty(len(order), np.int32)
        groups[order] = np.r_[0, np.cumsum(pauses | (np.diff(keys[order]) != 0))]
        return factorize(pa.array(groups))[0]


def read_events(sources: Mapping[str, Source], articles: Articles, options: ReadOptions) -> dict[str, Impressions]:
    """Reads the events table of each split, or one under `WHOLE`. They are one log, so histories run across them."""
    index = ArticleIndex(articles)
    rows = _Rows(sources, index, options)
    groups = rows.impressions()
    unlabelled = rows.labels == _NO_LABEL
    pairs = groups.astype(np.int64) * len(rows.item_ids) + rows.items
    kept = _firsts(pairs)
    has_lists = len(kept) >= 2 * (groups.max() + 1)
    declared = parse_columns(options.columns).get("clicked") == [""]
    if (rows.labels == 1).all() or (unlabelled.all() and (declared or not has_lists)):
        log, firsts = _from_clicks(rows, kept, articles, options)
        unlabelled[:] = False
    else:
        log, firsts = _from_lists(rows, groups, pairs, kept, articles)
    if repeats := len(pairs) - len(kept):
        log = _with_note(log, f"{rows.name}: rows that repeat an article in its impression, merged: {repeats:,}.")
    if not declared:
        log = _with_label_notes(log, rows)
    clicked_items = np.unique(rows.items[(rows.labels == 1) | log.negatives_drawn])
    index.rows(rows.item_ids.take(clicked_items), "histories")  # counts the clicks that histories lack
    wanted = recent(log, options, rows.name)
    log, firsts = index.check(log, rows.name).take(wanted), firsts[wanted]

    splits = {}
    for part in np.unique(rows.parts[firsts]):
        members = np.flatnonzero(rows.parts[firsts] == part)
        split = log.take(members)
        splits[_PARTS[part]] = replace(split, clicked=None) if unlabelled[firsts[members]].any() else split
    whole = splits.get(WHOLE)
    if whole and whole.clicked is not None and options.dev_share and whole.times.min() < whole.times.max():
        return dict(zip(SPLITS, whole.split_by_time(options.dev_share), strict=False))
    return splits


def _from_lists(
    rows: _Rows, groups: np.ndarray, pairs: np.ndarray, kept: np.ndarray, articles: Articles
) -> tuple[Impressions, np.ndarray]:
    """A log of what was shown, and the first row of each impression.

    `groups` holds each row's impression, `pairs` a key for that and its article, and `kept` each key's first row.
    """
    for row in np.flatnonzero((rows.users == UNKNOWN) & ~rows.listed)[:1]:
        raise rows.origin(row).fault(0, "the row has neither a user_id nor an impression_id, so it belongs to no list.")
    kept = kept[np.argsort(groups[kept], kind="stable")]
    candidates = Ragged.from_lengths(rows.articles[kept], np.bincount(groups[kept]))
    firsts = kept[candidates.starts]
    longest = candidates.lengths.argmax()
    check_candidates(rows.origin(firsts[longest]), candidates.lengths[[longest]])
    times = rows.times[firsts]
    np.minimum.at(times.view(np.int64), groups, rows.times.view(np.int64))
    hits = np.flatnonzero(rows.labels == 1)
    hits = hits[_firsts(pairs[hits])]
    clicks = Clicks(rows.users[hits], rows.times[hits], rows.articles[hits])
    clicked = np.array(pc.is_in(pa.array(pairs[kept]), pa.array(pairs[hits])))
    log = _log(rows, firsts, times, articles, clicks, candidates, clicked)
    if candidates.lengths[longest] == 1:
        hint = "Rows are grouped by impression_id, or else by reader and time; see --columns."
        log = _with_note(log, f"{rows.name}: no impression has two candidates, so there is nothing to rank. {hint}")
    return log, firsts


def _from_clicks(
    rows: _Rows, hits: np.ndarray, articles: Articles, options: ReadOptions
) -> tuple[Impressions, np.ndarray]:
    """A log with one impression for each click in the rows `hits`, and the row of each."""
    users, times, clicked = rows.users[hits], rows.times[hits], rows.articles[hits]
    clicks = Clicks(users, times, clicked)
    read = clicks.before(users, times + np.timedelta64(1, "us"))
    candidates, labels = draw_candidates(times, clicked, read, articles.published, options)
    usable = np.flatnonzero(candidates.lengths > 1)
    window = f"published or clicked in the {options.live_hours:g} hours before"
    if not len(usable) and (clicked != UNKNOWN).any():
        raise KerasrecError(
            f"{rows.name} holds clicks alone, and no click has another article that was {window} it. "
            "Raise --live_hours, or add publication times to the articles."
        )
    if not len(usable):  # no id is known, which the index reports
        usable = np.arange(len(hits))
    log = _log(rows, hits[usable], times[usable], articles, clicks, candidates.take(usable), labels)
    log = _with_note(
        replace(log, negatives_drawn=True),
        f"{rows.name} holds clicks alone. Up to {options.drawn_negatives} negatives per click were drawn from the "
        f"articles {window} it, and were never shown. Clicks skipped for want of any: {len(hits) - len(usable):,}.",
    )
    return log, hits[usable]


def _log(
    rows: _Rows,
    firsts: np.ndarray,
    times: np.ndarray,
    articles: Articles,
    clicks: Clicks,
    candidates: Ragged,
    clicked: np.ndarray,
) -> Impressions:
    numbers = pa.array(np.arange(1, len(firsts) + 1)).cast(TEXT)
    ids = strings(pc.if_else(rows.listed[firsts], rows.list_ids.take(rows.lists[firsts]), numbers))
    users = rows.users[firsts]
    return Impressions(
        articles, ids, times, rows.user_ids, users, clicks.before(users, times), candidates, clicked, format="events"
    )


def _firsts(keys: np.ndarray) -> np.ndarray:
    """The rows where a key appears for the first time."""
    return np.sort(np.unique(keys, return_index=True)[1])


def _with_note(log: Impressions, note: str) -> Impressions:
    return replace(log, notes=(*log.notes, note))


def _with_label_notes(log: Impressions, rows: _Rows) -> Impressions:
    """Says what was assumed of a log without clicks, since the column may only have been overlooked."""
    table = rows.origin(rows.labels.argmin())
    if rows.labels.min() == _NO_LABEL and table.unread:
        others = ", ".join(table.unread)
        log = _with_note(log, f"{table.name} has no clicked column. If it is among {others}, see --columns.")
    if rows.labels.max() < 1 and not log.negatives_drawn:
        log = _with_note(log, f"{rows.name} marks no row as clicked. If every row is a click, use --columns clicked=.")
    return log


def _times(table: Table, options: ReadOptions) -> np.ndarray:
    """Spreadsheets often keep the date and the time of day in two columns."""
    clock = table.text("timestamp")
    if "date" in table.columns and pc.match_substring_regex(clock[0], r"^\d\d?:\d\d").as_py():
        joined = pc.binary_join_element_wise(table.text("date"), clock, pa.scalar(" ", TEXT))
        table = replace(table, columns={"timestamp": joined})
    return parse_times(table, "timestamp", options)


def _labels(table: Table) -> np.ndarray:
    if "clicked" not in table.columns:
        return np.full(len(table), _NO_LABEL, np.int8)
    cause = "is not 1 or 0, true or false, or yes or no. If this is the wrong column, see --columns."
    return _choices(table, "clicked", _LABELS, cause)


def _parts(table: Table, part: str) -> np.ndarray:
    """Each row's place in `_PARTS`."""
    if part != WHOLE or "split" not in table.columns:
        return np.full(len(table), _PARTS.index(part), np.int8)
    meanings = {name: _PARTS.index(split) for name, split in SPLIT_NAMES.items()}
    return _choices(table, "split", meanings, "is not train, dev or test. To ignore the column, use --columns split=.")


def _choices(table: Table, field: str, meanings: Mapping[str, int], cause: str) -> np.ndarray:
    """A column of keywords as numbers. Letter case and decimal zeros, as in 1.0, do not count."""
    codes, distinct = factorize(table.text(field))
    words = pc.replace_substring_regex(pc.utf8_lower(distinct), r"^([01])([.,]0+)?(e[+-]?0+)?$", r"\1")
    values = np.array([meanings.get(word, -1) for word in words.to_pylist()], np.int8)[codes]
    table.refuse(values < 0, field, cause)
    return values
