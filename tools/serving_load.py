"""The table "Under load" of docs/serving.md: `kerasrec serve` of this checkout beside that of release 0.2.0."""

import asyncio
import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np

CLIENTS, WRITERS, HISTORY, LIST, READERS = 16, 45, 50, 10, 100_000
VIEWS, POSTS = 2000, 10  # a second: articles that were shown, and the requests that report them
LIVE_ARTICLES = 500  # of the catalogue, those that events name
PATIENCE = 8  # seconds, after which a request counts as hanging
Json = dict[str, Any]


@dataclass(frozen=True)
class Version:
    checkout: Path
    folder: Path
    model: str = ""

    def run(self, *arguments: str) -> subprocess.Popen[str]:
        environment = {**os.environ, "PYTHONPATH": str(self.checkout), "KERASREC_CACHE": str(self.folder / "cache")}
        environment.pop("KERASREC_TOKEN", None)
        words = [sys.executable, "-m", "kerasrec", *arguments]
        pipes: Json = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
        return subprocess.Popen(words, cwd=self.folder, env=environment, text=True, **pipes)

    def train(self, data: Path) -> str:
        flags = "--model=live_ranker", f"--data={data}", "--epochs=1", "--text_model=none", "--output=run"
        process = self.run("train", *flags)
        _, errors = process.communicate()
        if process.returncode:
            raise RuntimeError(errors)
        return "run"

    @contextmanager
    def serving(self, articles: Path, store: str) -> Iterator[tuple[int, float]]:
        """The port, and the seconds until the server listened."""
        start, said = time.perf_counter(), ""
        flags = f"--model={self.model}", f"--articles={articles}", f"--store={store}", "--host=127.0.0.1", "--port=0"
        with self.run("serve", *flags) as process:
            try:
                while not (found := re.search(r"127\.0\.0\.1:(\d+)", said)):
                    if not (line := process.stderr and process.stderr.readline()):
                        raise RuntimeError(said)
                    said += line
                yield int(found[1]), time.perf_counter() - start
            finally:
                process.terminate()
                process.communicate()


@dataclass
class Traffic:
    """Simulated readers, who choose at random."""

    ids: list[str]
    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def articles(self, count: int) -> list[str]:
        return [self.ids[-1 - row] for row in self.rng.choice(min(LIVE_ARTICLES, len(self.ids)), count, False)]

    def event(self) -> Json:
        shown = self.articles(LIST)
        return {"user": f"R{self.rng.integers(READERS)}", "shown": shown, "clicked": shown[: self.rng.random() < 0.3]}

    def page_view(self) -> Json:
        return {"events": [{"user": f"R{self.rng.integers(READERS)}", "clicked": self.articles(1)}]}

    def views(self) -> Json:
        return {"events": [self.event() for _ in range(VIEWS // POSTS // LIST)]}

    def reader(self, **fields: Any) -> Json:
        return {"user": f"R{self.rng.integers(READERS)}", "history": self.articles(HISTORY), **fields}


async def client(port: int, path: str, body: Callable[[], Json], until: float, pause: float = 0) -> list[tuple]:
    """The status and the seconds of each request, one after another, and one every `pause` at most."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    results: list[tuple] = []
    due = time.perf_counter()
    with closing(writer):
        while not results or time.perf_counter() < until:
            data, start = json.dumps(body()).encode(), time.perf_counter()
            head = f"POST {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\n"
            writer.write(f"{head}Content-Length: {len(data)}\r\n\r\n".encode() + data)
            answer = (await reader.readuntil(b"\r\n\r\n")).lower()
            await reader.readexactly(int(answer.partition(b"content-length:")[2].split()[0]))
            results.append((int(answer.split()[1]), time.perf_counter() - start))
            await asyncio.sleep((due := due + pause) - time.perf_counter())
    return results


async def under_load(port: int, traffic: Traffic, seconds: float, singles: int = 0, explaining: int = 0) -> Json:
    """Each kind of request's rate a second, and the median time of a plain list."""
    start = time.perf_counter()

    async def many(count: int, path: str, body: Callable[[], Json], pause: float = 0) -> tuple[float, list[float]]:
        parts = await asyncio.gather(*(client(port, path, body, start + seconds, pause) for _ in range(count)))
        results = [result for part in parts for result in part]
        if failed := Counter(status for status, _ in results if status != 200):
            raise RuntimeError(f"{path} answered {dict(failed)}")
        return len(results) / (time.perf_counter() - start), [taken for _, taken in results]

    lists, views, events, explained = await asyncio.gather(
        many(CLIENTS, "/recommend", traffic.reader),
        many(POSTS, "/events", traffic.views, 1),
        many(singles, "/events", traffic.page_view),
        many(explaining, "/recommend", lambda: traffic.reader(explain=True)),
    )
    rates = {"lists": lists[0], "views": views[0] * VIEWS / POSTS, "events": events[0], "explained": explained[0]}
    return rates | {"median": 1000 * np.median(lists[1])}


async def while_locked(port: int, traffic: Traffic, store: Path) -> str:
    with closing(sqlite3.connect(store, timeout=60)) as other:
        other.execute("BEGIN IMMEDIATE")
        writes = [asyncio.create_task(client(port, "/events", traffic.page_view, 0)) for _ in range(WRITERS)]
        await asyncio.sleep(0.5)
        rank = asyncio.create_task(client(port, "/rank", lambda: traffic.reader(candidates=traffic.articles(LIST)), 0))
        done, _ = await asyncio.wait([rank, *writes], timeout=PATIENCE)
    await asyncio.gather(rank, *writes)
    read = "gives {} in {:.2f} s".format(*rank.result()[0]) if rank in done else f"hangs for over {PATIENCE} s"
    refused = sum(write.result()[0][0] == 503 for write in writes if write in done)
    return f"`/rank` {read}; {refused} writers get 503 by then"


def fill(store: Path, traffic: Traffic, count: int) -> None:
    """Adds events, spread over the last week, to a store of version 1."""
    week, end = np.timedelta64(7, "D").astype("m8[us]"), np.datetime64(int(time.time()), "s")
    times = np.datetime_as_string(end - week + np.arange(count) * (week // max(count, 1))).tolist()
    lists = [(json.dumps(x["shown"]), json.dumps(x["clicked"])) for x in (traffic.event() for _ in range(10_000))]
    readers = traffic.rng.integers(READERS, size=count).tolist()
    rows = ((moment, f"R{reader}", *ids) for moment, reader, ids in zip(times, readers, cycle(lists), strict=False))
    with closing(sqlite3.connect(store)) as db, db:
        db.executemany("INSERT INTO events VALUES (NULL, ?, ?, '[]', ?, ?)", rows)


def measure(version: Version, articles: Path, ids: list[str], seconds: float) -> dict[str, str]:
    traffic = Traffic(ids)
    with version.serving(articles, "load.sqlite") as (port, _):
        asyncio.run(under_load(port, traffic, min(seconds, 2)))  # warms up
        plain, explained, singles = (
            asyncio.run(under_load(port, traffic, seconds, **more))
            for more in ({}, {"explaining": 2}, {"singles": CLIENTS})
        )
        locked = asyncio.run(while_locked(port, traffic, version.folder / "load.sqlite"))
    return {
        f"`POST /recommend`, {CLIENTS} clients, {len(ids):,} articles, {VIEWS:,} views a second offered": (
            f"{plain['lists']:,.0f} a second, with {plain['views']:,.0f} views taken"
        ),
        f"Events posted singly by {CLIENTS} more clients": (
            f"{singles['events']:,.0f} a second, beside {singles['lists']:,.0f} lists"
        ),
        f"A locked store and {WRITERS} waiting writers": locked,
        "The others' median with two `explain` clients": (
            f"{plain['median']:.0f} ms becomes {explained['median']:.0f} ms, "
            f"beside {explained['explained']:.1f} explanations a second"
        ),
    }


def starts(old: Version, new: Version, articles: Path, ids: list[str], count: int) -> list[list[str]]:
    def seconds(version: Version, store: str) -> float:
        with version.serving(articles, store) as (_, taken):
            return taken

    seconds(old, "full.sqlite"), seconds(new, "empty.sqlite")  # these make the stores
    empty = seconds(old, "full.sqlite"), seconds(new, "empty.sqlite")
    fill(old.folder / "full.sqlite", Traffic(ids), count)
    shutil.copy(old.folder / "full.sqlite", new.folder)
    first = seconds(new, "full.sqlite")
    full = seconds(old, "full.sqlite"), seconds(new, "full.sqlite")
    cells = [f"{a:.1f} s, against {b:.1f} s with none" for a, b in zip(full, empty, strict=True)]
    return [
        [f"A start with {count:,} stored events", *cells],
        ["The first start after the upgrade", "", f"{first:.1f} s"],
    ]


def table(
    old: Version, new: Version, articles: Path, ids: list[str], seconds: float, stored: int
) -> Iterator[list[str]]:
    before, after = (measure(version, articles, ids, seconds) for version in (old, new))
    yield from (["", "0.2.0", "Now"], ["---"] * 3, *([name, before[name], after[name]] for name in before))
    yield from starts(old, new, articles, ids, stored) if stored else ()
