"""The zip files that the MIND and EB-NeRD leaderboards take."""

import os
from collections.abc import Iterable
from itertools import chain
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kerasrec.data.log import Impressions
from kerasrec.errors import KerasrecError
from kerasrec.evaluation.metrics import blocks, checked_scores, ranks
from kerasrec.files import atomic_write


def write_submission(path: str | os.PathLike[str], chunks: Iterable[tuple[Impressions, np.ndarray]]) -> int:
    """Writes a line `ID [3,1,2]` for each impression, with each candidate's rank, and returns the number of lines.

    `chunks` are consecutive parts of one log with their scores, and are consumed one at a time. The zip holds
    `predictions.txt` for an EB-NeRD log and `prediction.txt` for any other.
    """
    # The file is opened first so that a bad path is refused before anything is scored.
    with atomic_write(path) as temporary, ZipFile(temporary, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        chunks = (chunk for chunk in chunks if len(chunk[0]))
        if (first := next(chunks, None)) is None:
            raise KerasrecError("There are no impressions to write predictions for.")
        count = 0
        name = "predictions.txt" if first[0].format == "ebnerd" else "prediction.txt"
        with archive.open(name, "w", force_zip64=True) as file:
            for impressions, scores in chain([first], chunks):
                scores = checked_scores(scores, impressions.candidates)
                for rows, items in blocks(impressions.candidates):
                    file.write(_lines(impressions.take(rows), scores[items]))
                count += len(impressions)
    return count


def _lines(impressions: Impressions, scores: np.ndarray) -> bytes:
    ids = pa.array(impressions.ids, pa.string())
    if broken := ids.filter(pc.match_substring_regex(ids, r"[\r\n]")).to_pylist():
        raise KerasrecError(f"The impression id {broken[0]!r} holds a line break, so it cannot start a line of ranks.")
    offsets = np.concatenate([[0], np.cumsum(impressions.candidates.lengths)])
    lists = pa.ListArray.from_arrays(offsets, pa.array(ranks(scores, impressions.candidates)).cast(pa.string()))
    lines = pc.binary_join_element_wise(ids, " [", pc.binary_join(lists, ","), "]\n", "")
    return "".join(lines.to_pylist()).encode()
