"""Measures a recommender's latency, in Python and over HTTP on loopback, and the recall of its shortlist.

    python tools/benchmark_serving.py --model=runs/cne_sue/model.keras --data=MINDsmall

Prints one JSON document. Without --data, the articles and readers are simulated.
"""

import http.client
import json
import multiprocessing
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

import kerasrec
from kerasrec.cli.flags import Flags
from kerasrec.cli.shared import Backend, as_json, require, start_backend
from kerasrec.data.log import Articles, Impressions
from kerasrec.data.ragged import Ragged
from kerasrec.serving.rules import SHORTLIST
from kerasrec.settings import option

CANDIDATES, HISTORY, CLIENTS = 200, 50, 4
Request = dict[str, Any]


@dataclass(frozen=True)
class Options:
    model: str = option("", "A .keras file or a preset.")
    data: str = option("", "A data set with a dev split.")
    size: int = option(50_000, "For latency, the articles are repeated under new ids to make this many.")
    requests: int = option(500, "Requests per measurement of latency. 0 measures none.")
    readers: int = option(0, "Measure the shortlist's recall, over the data's own articles, for this many readers.")
    shortlist: int = option(SHORTLIST, "The shortlist's length.")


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


def as_clients(port: int, requests: list[Request], article: Request) -> dict[str, Any]:
    """Runs in a process of its own, so that the clients do not share the server's interpreter."""
    statuses: list[int] = []

    def post(path: str, bodies: Iterable[Request]) -> list[float]:
        with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:

            def send(body: Request) -> None:
                connection.request("POST", path, json.dumps(body), {"Content-Type": "application/json"})
                response = connection.getresponse()
                response.read()
                statuses.append(response.status)

            return timed(send, bodies)

    def arrivals(done: threading.Event) -> Iterable[Request]:
        for number in count():
            if done.wait(0.1):
                return
            yield {"articles": [{**article, "id": f"new-{time.time()}-{number}"}]}

    results: dict[str, Any] = {}
    for clients in 1, CLIENTS:
        with ThreadPoolExecutor(clients + 1) as pool:
            done, start = threading.Event(), time.perf_counter()
            adding = pool.submit(post, "/articles", arrivals(done))
            try:
                parts = list(pool.map(post, ["/rank"] * clients, [requests[i::clients] for i in range(clients)]))
                seconds = time.perf_counter() - start
            finally:
                done.set()
        results[f"rank_{clients}_clients"] = {
            **summary([value for part in parts for value in part]),
            "per_second": round(len(requests) / seconds),
            "articles_added": len(adding.result()),
        }
    return {**results, "errors": sum(status != 200 for status in statuses)}


def over_http(recommender: Any, requests: list[Request]) -> dict[str, Any]:
    import uvicorn

    from kerasrec.serving.app import create_app
    from kerasrec.serving.guard import bind
    from kerasrec.serving.service import Service
    from kerasrec.serving.store import Store

    article = {"title": recommender.articles.titles[0], "abstract": recommender.articles.abstracts[0]}
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Store(Path(folder) / "store.sqlite")) as store,
        bind("127.0.0.1", 0, None) as socket,
        multiprocessing.get_context("spawn").Pool(1) as pool,
    ):
        socket.listen()
        server = uvicorn.Server(uvicorn.Config(create_app(Service(recommender, store)), log_level="warning"))
        thread = threading.Thread(target=server.run, args=[[socket]])
        thread.start()
        try:
            return pool.apply(as_clients, (socket.getsockname()[1], requests, article))
        finally:
            server.should_exit = True
            thread.join()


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
    require(options.model, "model")
    log = (kerasrec.load_dataset(options.data) if options.data else kerasrec.simulate()).split("dev")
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
        results |= {"python": in_python(recommender, articles, log, requests), "http": over_http(recommender, requests)}
    print(as_json(results))


if __name__ == "__main__":
    main()
