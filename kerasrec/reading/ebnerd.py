"""EB-NeRD's `behaviors.parquet` and `history.parquet`."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kerasrec.data.log import UNKNOWN, Articles, Impressions
from kerasrec.data.ragged import Ragged
from kerasrec.errors import KerasrecError
from kerasrec.reading.files import File
from kerasrec.reading.indexing import ArticleIndex, check_candidates, index_readers, join_lists
from kerasrec.reading.options import ReadOptions
from kerasrec.reading.schemas import EBNERD_BEHAVIORS, EBNERD_HISTORY
from kerasrec.reading.sources import read_blocks
from kerasrec.reading.strays import refuse_strays
from kerasrec.reading.table import TEXT, Table, factorize, list_lengths, lookup, strings
from kerasrec.reading.times import parse_times


def read_ebnerd(file: File, history: File, articles: Articles, options: ReadOptions) -> Impressions:
    """Reads one split. A reader has one history for the whole split, which is empty if the history file lacks them."""
    index = ArticleIndex(articles)
    blocks, shown, labels, times = [], [], [], []
    unshown = 0
    for block in read_blocks(file, EBNERD_BEHAVIORS, options):
        lists = _lists(block, "article_ids_inview")
        check_candidates(block, list_lengths(lists))
        shown.append((index.rows(lists.flatten()), list_lengths(lists)))
        if "article_ids_clicked" in block.columns:
            clicked, missing = _labels(lists, _lists(block, "article_ids_clicked"))
            labels.append(clicked)
            unshown += missing
        times.append(parse_times(block, "timestamp", options))
        blocks.append(block.only("impression_id", "user_id", "is_beyond_accuracy"))
    table = Table.join(blocks)
    made_up = np.array(pc.is_in(pc.utf8_lower(table.text("is_beyond_accuracy")), pa.array(["true", "1"], TEXT)))
    histories, history_times, absent = _histories(history, table, index, options)
    counts = {"clicks on articles that were not in view, ignored": unshown, "impressions with no history row": absent}
    log = Impressions(
        articles,
        strings(table.text("impression_id")),
        refuse_strays(table, np.concatenate(times)),
        *index_readers(table.text("user_id")),
        histories,
        join_lists(shown),
        np.concatenate(labels) if labels else None,
        format="ebnerd",
        notes=tuple(f"{file}: {what}: {count:,}." for what, count in counts.items() if count),
        history_times=history_times,
        attributes=table.attributes,
        made_up=made_up if made_up.any() else None,
    )
    return index.check(log, table.name)


def _lists(block: Table, field: str) -> pa.Array:
    if block.columns[field].type == TEXT:
        raise KerasrecError(f"{block.name}: the column {field} must hold lists.")
    return block.columns[field]


def _labels(shown: pa.Array, clicks: pa.Array) -> tuple[np.ndarray, int]:
    """Whether each candidate was clicked, and how many clicks match no candidate."""
    codes, distinct = factorize(pa.chunked_array([shown.flatten(), clicks.flatten()]))
    owners = np.concatenate([np.repeat(np.arange(len(lists)), list_lengths(lists)) for lists in (shown, clicks)])
    seen, clicked = np.split(owners * len(distinct) + codes, [len(shown.flatten())])
    labels = lookup(pa.array(seen), pa.array(clicked)) >= 0
    return labels, int(np.sum(~np.isin(clicked, seen[labels])))


def _histories(
    file: File, impressions: Table, index: ArticleIndex, options: ReadOptions
) -> tuple[Ragged, np.ndarray | None, int]:
    """Each impression's history, its clicks' times, and how many impressions are by a reader whom the file lacks."""
    blocks, lists, times = [], [], []
    for block in read_blocks(file, EBNERD_HISTORY, options):
        lists.append(index.histories(_lists(block, "article_id_fixed")))
        if "impression_time_fixed" in block.columns:
            times.append(_history_times(block, index, options))
        blocks.append(block.only("user_id"))
    table = Table.join(blocks)
    codes, readers = factorize(table.text("user_id"))
    table.refuse(codes != np.arange(len(codes)), "user_id", "has a second history.")
    rows = lookup(impressions.text("user_id"), readers)
    nobody = (np.empty(0, np.int32), np.zeros(1, np.int64))  # the last row, which -1 selects
    return join_lists([*lists, nobody]).take(rows), np.concatenate(times) if times else None, int(np.sum(rows < 0))


def _history_times(block: Table, index: ArticleIndex, options: ReadOptions) -> np.ndarray:
    """The time of each click on a known article."""
    field = "impression_time_fixed"
    articles, times = _lists(block, "article_id_fixed"), _lists(block, field)
    lengths = list_lengths(articles)
    block.refuse(list_lengths(times) != lengths, "user_id", f"does not have one {field} for each article.")
    clicks = replace(block, columns={field: times.flatten()}, lines=np.repeat(block.lines, lengths))
    if not len(clicks):
        return np.zeros(0, "datetime64[us]")
    return parse_times(clicks, field, options, required=False)[lookup(articles.flatten(), index.ids) != UNKNOWN]
