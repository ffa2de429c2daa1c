"""Recognises a data set from its files."""

from functools import cache, partial
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from kerasrec.data.dataset import SPLIT_NAMES, Dataset
from kerasrec.data.ragged import Ragged
from kerasrec.data.tables import Articles, Impressions
from kerasrec.errors import KerasrecError


def load_dataset(source: str | PathLike[str]) -> Dataset:
    """Opens a MIND or EB-NeRD folder."""
    root = Path(source)
    logs = sorted([*root.glob("behaviors.*"), *root.glob("*/behaviors.*")])
    if not logs:
        raise KerasrecError(f"{root} holds no behaviors.tsv or behaviors.parquet.")
    splits = {SPLIT_NAMES.get(log.parent.name, "train"): partial(_read, log) for log in logs}

    def union() -> Articles:
        return _articles(pd.concat([_frame(_catalogue(log)) for log in logs]).drop_duplicates("id"))

    return Dataset(root.name, splits, union, single=logs[0].parent == root)


def read_articles(path: str | PathLike[str]) -> Articles:
    """Reads an articles file."""
    return _articles(_frame(Path(path)))


def _catalogue(log: Path) -> Path:
    return log.with_name("news.tsv") if log.suffix == ".tsv" else log.parent.with_name("articles.parquet")


@cache
def _frame(path: Path) -> pd.DataFrame:
    names = ["id", "category", "subcategory", "title", "abstract"]
    if path.suffix == ".tsv":
        return pd.read_table(path, names=names, usecols=range(5), quoting=3, dtype=str, na_filter=False)
    frame = pd.read_parquet(path).rename(columns={"article_id": "id", "subtitle": "abstract"})
    return frame.assign(subcategory=[str(row[0]) if len(row) else "" for row in frame.subcategory])[names].astype(str)


def _articles(frame: pd.DataFrame) -> Articles:
    texts = (frame[name].to_numpy(object) for name in ("id", "title", "abstract", "category", "subcategory"))
    return Articles(*texts, np.full(len(frame), "NaT", "datetime64[us]"))


def _read(log: Path) -> Impressions:
    articles = _articles(_frame(_catalogue(log)))
    row = {name: index for index, name in enumerate(articles.ids)}
    if log.suffix == ".tsv":
        frame = pd.read_table(log, names=["id", "user", "time", "history", "shown"], dtype=str, na_filter=False)
        times = pd.to_datetime(frame.time, format="%m/%d/%Y %I:%M:%S %p")
        shown = [[item[:-2] for item in text.split()] for text in frame.shown]
        clicked = [item[-1] == "1" for text in frame.shown for item in text.split()]
        windows, distinct = pd.factorize(frame.history)
        past = [text.split() for text in distinct]
    else:
        frame = pd.read_parquet(log).rename(columns={"impression_id": "id", "user_id": "user"})
        times, shown = frame.impression_time, frame.article_ids_inview
        clicked = np.concatenate([np.isin(a, b) for a, b in zip(shown, frame.article_ids_clicked, strict=True)])
        history = pd.read_parquet(log.with_name("history.parquet"), columns=["user_id", "article_id_fixed"])
        windows, past = pd.Index(history.user_id).get_indexer(frame.user), history.article_id_fixed
    users, user_ids = pd.factorize(frame.user.astype(str))
    return Impressions(
        articles,
        frame.id.astype(str).to_numpy(object),
        times.to_numpy("datetime64[us]"),
        user_ids.to_numpy(object),
        users.astype(np.int32),
        Ragged.from_rows([row[str(x)] for x in xs if str(x) in row] for xs in past).take(windows),
        Ragged.from_rows([row.get(str(x), -1) for x in xs] for xs in shown),
        np.array(clicked),
        "mind" if log.suffix == ".tsv" else "ebnerd",
    )
