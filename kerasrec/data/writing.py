"""Writes a log in the formats that the readers take, for benchmarks, presets and tests."""

from os import PathLike
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from kerasrec.data.log import UNKNOWN, Impressions


def write_mind(impressions: Impressions, folder: str | PathLike[str]) -> None:
    """Writes a split as MIND's `news.tsv` and `behaviors.tsv`, which keep whole seconds and no publication times."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    articles = impressions.articles
    fields = (articles.ids, articles.categories, articles.subcategories, articles.titles, articles.abstracts)
    one_line = [pc.replace_substring_regex(pa.array(field, pa.string()), r"[\t\r\n]", " ") for field in fields]
    (folder / "news.tsv").write_bytes(_lines(*one_line, "", "[]", "[]"))

    ids = [*articles.ids, "unknown"]
    # Three spellings of each id, so that a label costs no text operation.
    spellings = pa.array([name + suffix for suffix in ("", "-0", "-1") for name in ids])
    user_ids = pa.array([*impressions.user_ids, ""])
    with (folder / "behaviors.tsv").open("wb") as file:
        for part in impressions.chunks():
            shown = part.candidates.flat() % len(ids)
            if part.clicked is not None:
                shown = shown + len(ids) * (1 + part.labels.flat())
            times = pc.strftime(pa.array(part.times.astype("datetime64[s]")), "%m/%d/%Y %I:%M:%S %p")
            file.write(
                _lines(
                    pa.array(part.ids, pa.string()),
                    user_ids.take(np.where(part.users == UNKNOWN, len(user_ids) - 1, part.users)),
                    pc.replace_substring_regex(times, r"\b0(\d/|\d:\d\d:)", r"\1"),
                    joined(spellings, part.histories.flat(), part.histories.lengths),
                    joined(spellings, shown, part.candidates.lengths),
                )
            )


def write_events(log: Impressions, folder: str | PathLike[str]) -> None:
    """Writes a labelled log of known readers and articles as `articles.csv` and `events.csv`, without its histories.

    Each click gets the time of its impression.
    """
    folder, articles, owners = Path(folder), log.articles, log.candidates.owners()
    folder.mkdir(parents=True, exist_ok=True)
    events = {
        "impression_id": pa.array(log.ids).take(owners),
        "user_id": pa.array(log.user_ids).take(log.users[owners]),
        "timestamp": log.times.astype("datetime64[s]")[owners],
        "article_id": pa.array(articles.ids).take(log.candidates.flat()),
        "clicked": log.labels.flat().astype(np.int8),
    }
    texts = {"title": articles.titles, "abstract": articles.abstracts, "category": articles.categories}
    catalogue = {"article_id": articles.ids, **texts, "published": articles.published}
    for name, columns in ("articles", catalogue), ("events", events):
        pyarrow.csv.write_csv(pa.table(columns), folder / f"{name}.csv")


def joined(words: pa.Array, chosen: np.ndarray, lengths: np.ndarray) -> pa.Array:
    """Consecutive runs of the chosen words, with spaces between."""
    return pc.binary_join(pa.LargeListArray.from_arrays(np.r_[0, np.cumsum(lengths)], words.take(chosen)), " ")


def _lines(*fields: pa.Array | str) -> bytes:
    return "".join(f"{line}\n" for line in pc.binary_join_element_wise(*fields, "\t").to_pylist()).encode()
