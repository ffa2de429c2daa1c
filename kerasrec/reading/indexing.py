"""Outside ids to row numbers, with one rule for those that are unknown."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kerasrec.data.log import UNKNOWN, Articles, Impressions
from kerasrec.data.ragged import Ragged
from kerasrec.errors import KerasrecError
from kerasrec.reading.options import MAX_CANDIDATES
from kerasrec.reading.schemas import shorten
from kerasrec.reading.table import TEXT, Column, Table, factorize, list_lengths, lookup, strings


class ArticleIndex:
    """Looks up the article ids of one log, and remembers those that the catalogue lacks."""

    def __init__(self, articles: Articles) -> None:
        self.ids = pa.array(articles.ids, TEXT)
        self._unknown: dict[str, set[str]] = {"histories": set(), "candidates": set()}

    def rows(self, ids: Column, role: str = "candidates") -> np.ndarray:
        """Each id's row in the catalogue, or `UNKNOWN`."""
        rows = lookup(ids, self.ids)
        if (unknown := rows == UNKNOWN).any():
            self._unknown[role].update(pc.unique(ids.filter(unknown)).to_pylist())
        return rows

    def histories(self, lists: pa.Array) -> tuple[np.ndarray, np.ndarray]:
        """The known articles in lists of ids, and how many each list holds."""
        rows, lengths = self.rows(lists.flatten(), "histories"), list_lengths(lists)
        unknown = np.flatnonzero(rows == UNKNOWN)
        lost = np.bincount(np.searchsorted(np.cumsum(lengths), unknown, side="right"), minlength=len(lengths))
        return np.delete(rows, unknown), lengths - lost

    def check(self, log: Impressions, name: str) -> Impressions:
        """The log with a note on its unknown ids. Refuses one whose candidates are mostly unknown."""
        past, shown = self._unknown.values()
        if not past and not shown:
            return log
        examples = ", ".join(shorten(example) for example in sorted(past | shown)[:3])
        unknown = np.count_nonzero(log.candidates.values == UNKNOWN)
        if 2 * unknown > len(log.candidates.values):
            raise KerasrecError(
                f"{name}: most article ids are unknown. The articles table lacks {unknown:,} of "
                f"{len(log.candidates.values):,} candidates, such as {examples}; its own ids look like "
                f"{shorten(log.articles.ids[0])}. Do the two files come from the same release or export?"
            )
        note = (
            f"{name}: unknown article ids, such as {examples}: {len(past):,} in histories, where they are left out, "
            f"and {len(shown):,} among the candidates, where they are ranked last."
        )
        return replace(log, notes=(*log.notes, note), unknown_history_ids=len(past))


def index_readers(column: Column) -> tuple[np.ndarray, np.ndarray]:
    """The distinct reader ids, and each row's place among them. An empty id is an anonymous reader."""
    codes, distinct = factorize(column)
    named = np.array(pc.not_equal(distinct, ""))
    return strings(distinct.filter(named)), np.where(named, np.cumsum(named) - 1, UNKNOWN).astype(np.int32)[codes]


def join_lists(blocks: list[tuple[np.ndarray, np.ndarray]]) -> Ragged:
    """Blocks of values and lengths as one."""
    values, lengths = map(np.concatenate, zip(*blocks, strict=True))
    return Ragged.from_lengths(values, lengths)


def check_candidates(table: Table, lengths: np.ndarray) -> None:
    """Refuses the first impression of a table that has no candidates, or too many."""
    for row in np.flatnonzero((lengths == 0) | (lengths > MAX_CANDIDATES))[:1]:
        raise table.fault(row, f"an impression needs 1 to {MAX_CANDIDATES:,} candidates, not {lengths[row]:,}.")
