"""MIND's `behaviors.tsv`: one impression per row, with its history and candidates as lists."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kerasrec.data.log import UNKNOWN, Articles, Impressions
from kerasrec.data.ragged import Ragged
from kerasrec.reading.files import File
from kerasrec.reading.indexing import ArticleIndex, check_candidates, index_readers, join_lists
from kerasrec.reading.options import ReadOptions
from kerasrec.reading.schemas import MIND_BEHAVIORS, shorten
from kerasrec.reading.sources import read_blocks
from kerasrec.reading.strays import refuse_strays
from kerasrec.reading.table import TEXT, Table, factorize, list_lengths, lookup, strings
from kerasrec.reading.times import parse_times


def read_mind(file: File, articles: Articles, options: ReadOptions) -> Impressions:
    """Reads one split. Impressions without an id are numbered from 1."""
    index = ArticleIndex(articles)
    # Looking up "N7-1" whole finds the article and its label in one step.
    spellings = pa.array([f"{name}-{label}" for name in articles.ids for label in "01"], TEXT)
    labelled = None
    blocks, shown, labels = [], [], []
    for block in read_blocks(file, MIND_BEHAVIORS, options):
        lists = _words(block.columns["candidates"])
        words, lengths = lists.flatten(), list_lengths(lists)
        check_candidates(block, lengths)
        if labelled is None:
            labelled = _has_labels(words[:1000], index.ids)
        rows = lookup(words, spellings if labelled else index.ids)
        missed = np.flatnonzero(rows == UNKNOWN)
        if labelled:
            labels.append((rows & 1).astype(bool))
            rows >>= 1
        if len(missed):
            strays = words.take(missed)
            odd = ~_ends_in_label(strays) if labelled else lookup(strays, spellings) != UNKNOWN
            for place in missed[odd][:1]:
                cause = "lacks its label, -0 or -1. Is the file cut off?" if labelled else "has a label; others do not."
                row = np.searchsorted(np.cumsum(lengths), place, side="right")
                raise block.fault(row, f"the candidate {shorten(words[place].as_py())} {cause}")
            if labelled:
                labels[-1][missed] = pc.ends_with(strays, "1")
            index.rows(_without_label(strays) if labelled else strays)  # counts them
        shown.append((rows, lengths))
        history = block.columns["history"]
        if history.type != TEXT:
            block.columns["history"] = pc.binary_join(history, pa.scalar(" ", TEXT))
        blocks.append(block.only("impression_id", "user_id", "timestamp", "history"))
    table = Table.join(blocks)
    numbered = "impression_id" not in table.columns
    log = Impressions(
        articles,
        strings(pa.array(np.arange(1, len(table) + 1)).cast(TEXT) if numbered else table.text("impression_id")),
        refuse_strays(table, parse_times(table, "timestamp", options, mind=True)),
        *index_readers(table.text("user_id")),
        _histories(table, index),
        join_lists(shown),
        np.concatenate(labels) if labelled else None,
        attributes=table.attributes,
    )
    return index.check(log if numbered else _without_repeats(log, table), table.name)


def _words(column: pa.Array) -> pa.Array:
    """Each row's ids. Arrow would split an empty text into one empty word."""
    if column.type != TEXT:
        return column
    return pc.ascii_split_whitespace(pc.if_else(pc.equal(column, ""), None, column))


def _ends_in_label(words: pa.Array) -> np.ndarray:
    return np.array(pc.match_substring_regex(words, ".-[01]$"))


def _without_label(words: pa.Array) -> pa.Array:
    return pc.utf8_slice_codeunits(words, 0, -2)


def _has_labels(words: pa.Array, ids: pa.Array) -> bool:
    """An id may itself end in -0 or -1, so the catalogue decides."""
    as_labelled, as_plain = (np.sum(lookup(part, ids) != UNKNOWN) for part in (_without_label(words), words))
    return bool(_ends_in_label(words).mean() > 0.5 and as_labelled >= as_plain)


def _histories(table: Table, index: ArticleIndex) -> Ragged:
    """A reader's history is repeated on each of their rows, and is indexed once."""
    codes, texts = factorize(table.text("history"))
    step = 2**17
    lists = join_lists([index.histories(_words(texts[start : start + step])) for start in range(0, len(texts), step)])
    # Different texts may give equal histories, through spacing or unknown ids.
    offsets = np.r_[0, lists.stops] * lists.values.itemsize
    packed = pa.Array.from_buffers(pa.large_binary(), len(lists), [None, *map(pa.py_buffer, (offsets, lists.values))])
    equal, _ = factorize(packed)
    return lists.take(np.unique(equal, return_index=True)[1][equal][codes])


def _without_repeats(log: Impressions, table: Table) -> Impressions:
    """Drops the rows that repeat an earlier one in every field, its id included."""
    codes, distinct = factorize(table.text("impression_id"))
    if len(distinct) == len(log):
        return log
    firsts: dict[tuple, int] = {}
    keep = np.bincount(codes)[codes] == 1
    lists = [log.histories, log.candidates] + ([] if log.clicked is None else [log.labels])
    for row in np.flatnonzero(~keep).tolist():
        content = (codes[row], log.users[row], log.times[row], *(part[row].tobytes() for part in lists))
        keep[row] = firsts.setdefault(content, row) == row
    if keep.all():
        return log
    note = f"{table.name}: repeated rows, each read once: {np.count_nonzero(~keep):,}."
    return replace(log.take(np.flatnonzero(keep)), notes=(note,))
