"""Measures a recommender's latency in Python and the recall of its shortlist, or the server under load.

    python tools/benchmark_serving.py --model=runs/cne_sue/model.keras --data=MINDsmall
    python tools/benchmark_serving.py --old=CHECKOUT_OF_0.2.0

The first prints one JSON document, and the second a table. Without --data, the articles and readers are simulated.
"""

import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import serving_load

import kerasrec
from kerasrec.cli.flags import Flags
from kerasrec.cli.shared import Backend, as_json, require, start_backend
from kerasrec.data.log import Articles, Impressions
from kerasrec.data.ragged import Ragged
from kerasrec.data.writing import write_events
from kerasrec.settings import SHORTLIST, option

CANDIDATES, HISTORY = 200, 50
Request = dict[str, Any]


@dataclass(frozen=True)
class Options:
    model: str = option("", "A .keras file or a preset.")
    data: str = option("", "A data set with a dev split.")
    size: int = option(50_000, "For latency, the articles are repeated under new ids to make this many.")
    requests: int = option(500, "Requests per measurement of latency. 0 measures none.")
    readers: int = option(0, "Measure the shortlist's recall, over the data's own articles, for this many readers.")
    shortlist: int = option(SHORTLIST, "The shortlist's length.")
    old: str = option("", "A checkout of release 0.2.0. With it, both servers are put under load.")
    old_model: str = option("", "The model for 0.2.0. The default for both is a live_ranker that each trains.")
    seconds: float = option(10.0, "For each measurement under load.")
    stored: int = option(1_000_000, "Stored events to time a start with. 0 times none.")


def take(articles: Articles, rows: np.ndarray) -> Articles:
    """Those rows, numbered from 0."""
    return replace(articles.take(rows), ids=np.arange(len(rows)).astype(str).astype(object))


def timed(call: Callable[[Any], Any], arguments: Iterable[Any]) -> list[float]:
    times = []
    for argument in arguments:
        start = time.perf_counter()
        call(argument)
        times.append(1000 * (time.perf_counter() - start))
    return times


def summary(times: list[float]) -> dict[str, float]:
    return {"median_ms": round(float(np.median(times)), 2), "p99_ms": round(float(np.percentile(times, 99)), 2)}


def in_python(recommender: Any, catalogue: Articles, log: Impressions, requests: list[Request]) -> dict[str, Any]:
    histories = [request["history"] for request in requests]

    def from_text(request: Request) -> None:
        articles = take(catalogue, np.array(request["history"] + request["candidates"], int))
        history, candidates = (Ragged.from_rows([rows]) for rows in np.split(np.arange(len(articles)), [HISTORY]))
        one = replace(log.take(slice(1)), articles=articles, histories=history, candidates=candidates, clicked=None)
        kerasrec.score(recommender.model, replace(one, history_times=one.times.repeat(HISTORY)))

    timed(from_text, requests[:5])  # compiles their shapes
    (batch,) = timed(recommender.recommend_batch, [[{"history": history} for history in histories]])
    return {
        "rank": summary(timed(lambda request: recommender.rank(**request), requests)),
        "rank_encoding_each_time": summary(timed(from_text, requests[:5] * 2)),
        "recommend": summary(timed(recommender.recommend, histories)),
        "recommend_explained": summary(timed(lambda read: recommender.recommend(read, explain=True), histories[:20])),
        "batch_readers_per_second": round(1000 * len(histories) / batch),
    }


def under_load(log: Impressions, options: Options) -> None:
    rows = np.arange(options.size) % len(log.articles)
    articles = take(log.articles, rows)
    ages = np.arange(options.size)[::-1] * np.timedelta64(1, "m")
    catalogue = {"article_id": articles.ids, "abstract": articles.abstracts, "category": articles.categories}
    catalogue["title"] = articles.titles + " " + articles.ids  # a list has only one of the articles with one title
    catalogue["published"] = np.datetime64(int(time.time()), "s") - ages
    with tempfile.TemporaryDirectory() as temporary:
        folder, versions = Path(temporary), []
        pd.DataFrame(catalogue).to_parquet(folder / "articles.parquet")
        write_events(log, folder / "logs")
        for checkout, model in (Path(options.old), options.old_model), (Path(__file__).parents[1], options.model):
            version = serving_load.Version(checkout.resolve(), Path(tempfile.mkdtemp(dir=folder)))
            model = str(Path(model).resolve()) if model and Path(model).exists() else model
            versions.append(replace(version, model=model or version.train(folder / "logs")))
        (old, new), ids = versions, articles.ids.tolist()
        for row in serving_load.table(old, new, folder / "articles.parquet", ids, options.seconds, options.stored):
            print(f"| {' | '.join(row)} |", flush=True)


def recall(model: Any, log: Impressions, options: Options) -> dict[str, Any]:
    """For readers drawn from the log, at the time when it starts."""
    drawn = np.random.default_rng(0).permutation(np.flatnonzero(log.histories.lengths))[: options.readers]
    readers = [{"history": log.articles.ids[log.histories[row]]} for row in drawn]
    recommender = kerasrec.Recommender(model, log.articles, shortlist=options.shortlist)
    found = recommender.shortlist_recall(readers, time=log.times.min())
    return {"articles": len(recommender), "readers": len(readers), "at_10": round(found, 3)}


def main() -> None:
    flags = Flags((Options, Backend))
    flags.parse(sys.argv[1:])
    options = flags.read(Options)
    require(options.model or options.old, "model or --old")
    log = (kerasrec.load_dataset(options.data) if options.data else kerasrec.simulate()).split("dev")
    if options.old:
        under_load(log, options)
        return
    start_backend(flags.read(Backend))
    model = kerasrec.load(options.model)
    results: dict[str, Any] = {"model": model.name, "data": options.data or "simulated"}
    if options.readers:
        results["recall"] = recall(model, log, options)
    if options.requests:
        articles, start = take(log.articles, np.arange(options.size) % len(log.articles)), time.perf_counter()
        recommender = kerasrec.Recommender(model, articles, shortlist=options.shortlist)
        results["start_seconds"] = round(time.perf_counter() - start, 1)
        rng = np.random.default_rng(0)
        draws = (rng.choice(articles.ids, HISTORY + CANDIDATES, False).tolist() for _ in range(options.requests))
        requests = [{"history": ids[:HISTORY], "candidates": ids[HISTORY:]} for ids in draws]
        results["python"] = in_python(recommender, articles, log, requests)
    print(as_json(results))


if __name__ == "__main__":
    main()
