"""Requests and posted articles as the tables that a model reads."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from kerasrec.data.attributes import Attributes
from kerasrec.data.log import UNKNOWN, Articles, Impressions
from kerasrec.data.ragged import Ragged
from kerasrec.errors import KerasrecError
from kerasrec.reading.formats import from_series
from kerasrec.reading.loading import read_articles
from kerasrec.serving.messages import Query

if TYPE_CHECKING:
    from kerasrec.serving.index import ArticleIndex

type ArticlesLike = Articles | str | PathLike[str] | pd.DataFrame | Sequence[Mapping[str, Any]]


def as_articles(source: ArticlesLike, columns: Iterable[str] = ()) -> Articles:
    """A table of at least one article, with no values in those of `columns` that it lacks. Dicts are read as the rows
    of a file are, with the same names for the fields."""
    if isinstance(source, list | tuple):
        if not source or not all(isinstance(row, Mapping) for row in source):
            raise KerasrecError("A list of articles must hold one or more dicts, each with an id.")
        source = pd.DataFrame(list(source), dtype=object)
    articles = source if isinstance(source, Articles) else read_articles(source)
    if not len(articles):
        raise KerasrecError("The table holds no articles.")
    if all(map(articles.has, columns)):
        return articles
    empty = as_attributes([{}] * len(articles), columns)
    complete = Attributes(empty, lambda name: articles.attributes[name] if articles.has(name) else empty[name])
    return replace(articles, attributes=complete)


def as_attributes(rows: Sequence[Mapping[str, Any]], names: Iterable[str]) -> Attributes:
    return Attributes(names, lambda name: from_series(pd.Series([row.get(name) for row in rows], dtype=object)))


def as_log(
    index: ArticleIndex,
    queries: Sequence[Query],
    lists: Sequence[np.ndarray],
    times: np.ndarray | np.datetime64,
    context: Iterable[str] = (),
    page: str = "",
) -> Impressions:
    """An unlabelled impression per query. Articles that the index lacks leave the histories, as they do in a file.

    `context` names the columns to fill, of which `page` is the one for the article being read.
    """
    contexts = [{page: query.article, **query.context} for query in queries]
    names, histories = np.array([query.user for query in queries], object), [index.rows(q.ids) for q in queries]
    return Impressions(
        articles=index.articles,
        ids=np.full(len(queries), "", object),
        times=np.broadcast_to(times, len(queries)),
        user_ids=names,
        users=np.where(names.astype(bool), np.arange(len(queries)), UNKNOWN),
        histories=Ragged.joined([rows[rows != UNKNOWN] for rows in histories]),
        history_times=np.concatenate([q.times[rows != UNKNOWN] for q, rows in zip(queries, histories, strict=True)]),
        candidates=Ragged.joined(lists),
        clicked=None,
        attributes=as_attributes(contexts, context),
    )
