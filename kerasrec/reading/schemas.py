"""The fields of each kind of table, and how their columns are recognised."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from kerasrec.errors import KerasrecError

Places = dict[str, int]
"""The position of each field's column."""
READER = "user_id="
"""With a column's name after it, the field of each column that may hold the reader, where a table has several."""
OTHER = "other"
EXPIRES = "expires"
"""The further column of the articles that says when each is withdrawn."""


@dataclass(frozen=True)
class Schema:
    """A kind of table. Its other columns are read only when they are asked for."""

    names: dict[str, str]
    """Each field's usual column names, best first, with spaces between. Its own name is first unless listed."""
    required: tuple[str, ...]
    headerless: Callable[[Sequence[str]], Places | None] = lambda cells: None
    """Recognises a first row that is data, and names its columns."""

    def find(self, header: Sequence[str], columns: str) -> Places:
        """The fields that a header holds, given the `--columns` option."""
        keys = [_key(name) for name in header]
        chosen = parse_columns(columns)
        taken = {_key(name) for field in self.names for name in chosen.get(field, [])}
        places = {}
        for field, others in self.names.items():
            names = {_key(name): name for name in chosen.get(field, []) if name}
            # Two tables hold the article id, and one of them may use a usual name.
            if field not in chosen or field == "article_id":
                usual = others.split() if field in others.split() else [field, *others.split()]
                names |= {_key(name): name for name in usual if _key(name) not in taken}
            if found := [key for key in names if key in keys]:
                places[field] = keys.index(found[0])
                if field == "user_id" and len(found) > 1:
                    places |= {
                        READER + names[key]: keys.index(key) for key in found if key == found[0] or key.endswith("id")
                    }
        return places

    def fits(self, places: Places) -> bool:
        return all(field in places for field in self.required)

    def resolve(self, header: Sequence[str], columns: str, where: str) -> Places:
        """As `find`, but a missing or doubled column is an error."""
        places = self.find(header, columns)
        asked = [field for field, names in parse_columns(columns).items() if field in self.names and any(names)]
        if missing := [field for field in dict.fromkeys([*self.required, *asked]) if field not in places]:
            raise KerasrecError(
                f"{where}: found no column for {' or '.join(missing)} among {shorten(', '.join(header), 200)}. "
                f"Name it with --columns {','.join(f'{field}=NAME' for field in missing)}."
            )
        keys = [_key(name) for name in header]
        if doubled := [header[place] for place in places.values() if keys.count(keys[place]) > 1]:
            raise KerasrecError(f"{where}: two columns are called {doubled[0]!r}. Rename or remove one.")
        return places


@dataclass(frozen=True)
class Selection:
    """The columns to read from one file."""

    schema: Schema
    columns: str
    """The `--columns` option."""
    partition: tuple[str, ...] = ()
    """The columns that the file's path adds after its own."""
    other: str = ""
    """One more column, which becomes the field `OTHER`."""

    def complete(self, header: Sequence[str]) -> list[str]:
        return [*header, *(name for name in self.partition if _key(name) not in map(_key, header))]

    def find(self, header: Sequence[str]) -> Places:
        return self.schema.find(self.complete(header), self.columns)

    def resolve(self, header: Sequence[str], where: str) -> Places:
        header = self.complete(header)
        places = self.schema.resolve(header, self.columns, where)
        return places | {OTHER: header.index(self.other)} if self.other and self.other in header else places


def parse_columns(columns: str) -> dict[str, list[str]]:
    """The column names that `--columns` gives for each field."""
    fields = list(ARTICLES.names | EVENTS.names | MIND_BEHAVIORS.names)
    chosen: dict[str, list[str]] = {}
    for pair in filter(str.strip, columns.split(",")):
        field, equals, name = (part.strip() for part in pair.partition("="))
        if not equals or field not in fields:
            raise KerasrecError(f"--columns takes FIELD=NAME pairs, not {pair!r}. The fields are {', '.join(fields)}.")
        chosen.setdefault(field, []).append(name)
    return chosen


def shorten(text: str, length: int = 60) -> str:
    """A value from a file, quoted for a message."""
    return repr(text if len(text) <= length else text[:length] + "...")


@lru_cache(4096)
def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold()) or name


_TIME = re.compile(r"(\d{1,4}|[A-Za-z]{3})[-/. ]\w{1,9}[-/., ]+\d{2,4}([ T,]+\d\d?[:.]\d\d.*)?$|\d{9,}$|\d{5}\.\d+$")


def _mind_behaviors(cells: Sequence[str]) -> Places | None:
    """The time anchors the row, which may lack the impression id or start with an index."""
    for time in (2, 1, 3):
        if len(cells) >= time + 3 and _TIME.match(cells[time]):
            fields = ("impression_id", "user_id", "timestamp", "history", "candidates")
            return {field: place for place, field in enumerate(fields, time - 2) if place >= 0}
    return None


def _mind_news(cells: Sequence[str]) -> Places | None:
    """The address and the entities anchor the row, which may start with an index or stop after the title."""
    anchors = [place - 5 for place, cell in enumerate(cells) if re.match(r"https?://\S+$", cell)][-1:]
    anchors += [place - 6 for place, cell in enumerate(cells) if re.match(r"\[(\]$|\{)", cell)]
    if anchors:
        first = anchors[0]
    elif match := re.match(r"(0\t)?(N\d+\t|\S*\d\S*\t\S*\t\S*\t[^\t]* )", "\t".join(cells)):
        first = int(bool(match[1]))  # an id of MIND's, or any id, two labels of one word and a title of several
    else:
        return None
    if first not in (0, 1) or len(cells) < first + 4 or _mind_behaviors(cells):
        return None
    fields = (
        "article_id",
        "category",
        "subcategory",
        "title",
        "abstract",
        "url",
        "title_entities",
        "abstract_entities",
    )
    return dict(zip(fields, range(first, len(cells)), strict=False))


_ARTICLE_ID = "news_id item_id content_id story_id post_id nid article item click_article_id"
_IMPRESSION = {
    "impression_id": "impr_id imp_id request_id slate_id list_id",
    "user_id": "reader_id visitor_id customer_id uid user reader user_pseudo_id anonymous_id client_id "
    "domain_userid cookie_id",
    "timestamp": "impression_time event_time event_timestamp click_time click_timestamp datetime time ts "
    "created_at date",
}

ARTICLES = Schema(
    {
        "article_id": f"{_ARTICLE_ID} id",
        "title": "headline heading article_title news_title",
        "abstract": "subtitle summary description lead teaser standfirst",
        "category": "category_str category_name category section vertical vert topic category_id",
        "subcategory": "subsection subvertical subvert subtopic",
        "published": "published_time published_at publish_time publication_time published_date publish_date "
        "publication_date pub_date date_published created_at_ts",
    },
    required=("article_id",),
    headerless=_mind_news,
)
EVENTS = Schema(
    {
        **_IMPRESSION,
        "article_id": _ARTICLE_ID,
        "clicked": "click is_click is_clicked was_clicked label clicks event_type event_name event action",
        "split": "",
        "date": "day",
    },
    required=("user_id", "timestamp", "article_id"),
)
MIND_BEHAVIORS = Schema(
    {
        **_IMPRESSION,
        "impression_id": f"{_IMPRESSION['impression_id']} id",
        "history": "click_history clicked_news histories",
        "candidates": "impressions impression impression_news impression_log",
    },
    required=("user_id", "timestamp", "history", "candidates"),
    headerless=_mind_behaviors,
)
EBNERD_BEHAVIORS = Schema(
    {**_IMPRESSION, "article_ids_inview": "", "article_ids_clicked": "", "is_beyond_accuracy": ""},
    required=("impression_id", "user_id", "timestamp", "article_ids_inview"),
)
EBNERD_HISTORY = Schema(
    {"user_id": "", "article_id_fixed": "", "impression_time_fixed": ""}, required=("user_id", "article_id_fixed")
)
