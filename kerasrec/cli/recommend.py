"""`kerasrec recommend`."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

import kerasrec
from kerasrec.cli.flags import Flags
from kerasrec.cli.shared import Backend, Format, as_json, require, start_backend
from kerasrec.errors import KerasrecError
from kerasrec.reading.options import ReadOptions
from kerasrec.serving.messages import History, Recommendation, as_time
from kerasrec.serving.rules import MOST_RESULTS, Rules
from kerasrec.settings import SHORTLIST, Checked, option

if TYPE_CHECKING:
    from kerasrec.data.log import Articles
    from kerasrec.serving.recommender import Recommender


@dataclass(frozen=True)
class RecommenderOptions:
    model: str = option("", "A .keras file, a preset, or most_read.")
    articles: tuple[str, ...] = option((), "The catalogue: MIND's news.tsv, or your own articles. Repeatable.")
    shortlist: int = option(SHORTLIST, "How many articles a list is chosen from.")
    clicks: bool = option(True, "Let signals use clicks. Give --noclicks if events will report views alone.")
    attributes: tuple[str, ...] = option((), "A further column to put in answers. Repeatable. The default is all.")


@dataclass(frozen=True)
class Options(Checked):
    history: tuple[str, ...] = option((), "The articles that the reader clicked, oldest first, with commas between.")
    history_times: tuple[str, ...] = option((), "When each was clicked, with commas between. The default is just now.")
    article: str = option("", "The article being read.")
    user: str = option("", "The reader's id, if they have one.")
    context: tuple[str, ...] = option((), "An events' column that the model reads, as device=mobile. Repeatable.")
    k: int = option(10, "The length of the list.", 1, MOST_RESULTS)
    explain: bool = option(False, "Name the history's articles whose removal lowers each score most.")
    time: str = option("", "When the list is shown, such as 2024-03-13T09:05Z. The default is now.")


@dataclass(frozen=True)
class RuleFlags(Rules):
    filter: tuple[str, ...] = option(  # type: ignore[assignment]
        (), "A value that a field must have, as paywall=false. Repeatable: one field's values are alternatives."
    )


OPTIONS = (RecommenderOptions, Options, RuleFlags, Format, Backend, ReadOptions)


def read_catalogue(flags: Flags) -> Articles:
    options = flags.read(RecommenderOptions)
    require(options.model, "model")
    require(options.articles, "articles")
    return kerasrec.read_articles(options.articles, **flags.given(ReadOptions))


def open_recommender(flags: Flags, articles: Articles) -> Recommender:
    start_backend(flags.read(Backend))
    return kerasrec.Recommender(**{**flags.given(RecommenderOptions), "articles": articles})


def run(flags: Flags) -> str:
    options = flags.read(Options)
    history, zone = _ids(options.history), flags.read(ReadOptions).timezone
    clicks, time = _clicks(history, _ids(options.history_times), zone), as_time(options.time or None, zone)
    context, given = dict(_pairs(options.context, "context")), flags.given(RuleFlags)
    wanted: dict[str, list[str]] = {}
    for name, value in _pairs(given.get("filter", ()), "filter"):
        wanted.setdefault(name, []).append(value)
    rules = Rules(**{**given, "filter": wanted, **{name: _ids(given.get(name, ())) for name in ("block", "pin")}})
    articles = read_catalogue(flags)
    known = set(articles.ids)
    if history and known.isdisjoint(history):
        raise KerasrecError(f"The catalogue has none of the history's articles. Its ids look like {articles.ids[0]!r}.")
    if unknown := [name for name in (*history, options.article, *rules.block) if name and name not in known]:
        logging.getLogger("kerasrec").warning(f"Not in the catalogue, so passed over: {', '.join(unknown)}.")
    reader = {"history": clicks, "user": options.user, "context": context, "article": options.article}
    (results,) = open_recommender(flags, articles).recommend_batch(
        [reader], options.k, explain=options.explain, time=time, **asdict(rules)
    )
    return as_json([asdict(result) for result in results]) if flags.read(Format).json else _table(results)


def _ids(lists: Iterable[str]) -> list[str]:
    return [name.strip() for names in lists for name in names.split(",") if name.strip()]


def _pairs(values: Sequence[str], flag: str) -> list[list[str]]:
    if odd := [pair for pair in values if "=" not in pair]:
        raise KerasrecError(f"--{flag} takes NAME=VALUE, not {odd[0]!r}.")
    return [pair.split("=", 1) for pair in values]


def _clicks(ids: list[str], times: list[str], zone: str) -> History:
    if not times:
        return ids
    if len(times) != len(ids):
        raise KerasrecError(f"--history has {len(ids)} articles, but --history_times has {len(times)} times.")
    return [{"id": name, "time": as_time(time, zone)} for name, time in zip(ids, times, strict=True)]


def _table(results: list[Recommendation]) -> str:
    if not results:
        return "No article is left to recommend."
    ids, categories = (max(len(getattr(result, name)) for result in results) for name in ("id", "category"))
    lines = []
    for place, result in enumerate(results, 1):
        start = f"{place:>3}  {result.id:<{ids}}  {result.score:7.3f}  {result.category:<{categories}}  "
        lines.append(start + result.title + " (pinned)" * result.pinned + " (explored)" * result.explored)
        lines += [f"{'':<{len(start)}}  because you read: {reason.title or reason.id}" for reason in result.because]
    # A title must not be able to break a line or steer the terminal.
    return "\n".join(line.translate(dict.fromkeys([*range(32), *range(127, 160)], " ")) for line in lines)
