"""Settles between the catalogue's files and what was posted: of two changes to a field, the later one wins."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from kerasrec.data.log import Articles
from kerasrec.reading.articles import union
from kerasrec.reading.stores import as_parquet, filed_articles
from kerasrec.store.entries import Entry, Kind
from kerasrec.store.store import IS_ARTICLE, Store

_EMPTY = None, ""


def file_catalogue(store: Store, articles: Articles, modified: int) -> Articles:
    """Keeps a copy of the files' articles in the store, and logs where they have overtaken a post.

    The copy tells the next start what the files changed, since one that is only written again must undo no correction.
    It also lets the store be trained on alone.

    Args:
        store: The store.
        articles: What the files hold now.
        modified: When the files were last written.

    Returns:
        What to apply the log's articles to: `articles`, and those that have left the files but were corrected once.
    """
    filed, listed = filed_articles(store), set(articles.ids)
    posts: dict[str, dict[str, int]] = defaultdict(dict)  # when each field of each article was last posted
    for entry in store.all(IS_ARTICLE):
        posts[str(entry.key)] |= dict.fromkeys(entry.body, entry.time)

    def with_former(rows: list[int]) -> Articles:
        return union([articles, filed.take(np.array(rows))]) if rows else articles

    former = [row for row, name in enumerate(filed.ids) if name not in listed]
    if (copy := as_parquet(with_former(former))) != store.catalogue():
        store.save_catalogue(copy, list(_corrections(articles, filed, posts, modified)))
    return with_former([row for row in former if filed.ids[row] in posts])


def _corrections(new: Articles, old: Articles, posts: dict[str, dict[str, int]], modified: int) -> Iterator[Entry]:
    before = _posted_fields(old, posts)
    for article, fields in _posted_fields(new, posts).items():
        changed = {
            name: value
            for name, value in fields.items()
            if value != before.get(article, {}).get(name) and posts[article][name] < modified
        }
        if changed:
            yield Entry(Kind.ARTICLE, article, changed)


def _posted_fields(articles: Articles, posts: dict[str, dict[str, int]]) -> dict[str, dict[str, Any]]:
    """A table's values, as JSON has them, for the fields that were also posted. An empty cell says nothing."""
    some = articles.take(np.array([row for row, name in enumerate(articles.ids) if name in posts], int))
    names = {name for article in some.ids for name in posts[article] if some.has(name)}
    columns = {name: json.loads(json.dumps(some.column(name).to_pylist(), default=str)) for name in names}
    return {
        article: {name: columns[name][row] for name in names & set(posts[article]) if columns[name][row] not in _EMPTY}
        for row, article in enumerate(some.ids)
    }
