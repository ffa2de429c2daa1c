"""The HTTP interface."""

import asyncio
import base64
import hashlib
import re
from datetime import datetime
from importlib import resources
from typing import Annotated, Any

import prometheus_client
from fastapi import FastAPI, Path, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse
from pydantic_core import to_json

import kerasrec
from kerasrec.errors import KerasrecError
from kerasrec.serving import bodies, experiments
from kerasrec.serving.answering import Answering, Json
from kerasrec.serving.batching import Batcher
from kerasrec.serving.guard import PUBLIC_PATHS, Guard, check_token
from kerasrec.serving.messages import as_time
from kerasrec.serving.metrics import Metrics, Timing
from kerasrec.serving.service import Service
from kerasrec.store.database import StoreError
from kerasrec.store.entries import micros

PathId = Annotated[str, Path(min_length=1, max_length=256, pattern=bodies.NO_NUL)]


def create_app(service: Service, token: str | None = None, timezone: str = "") -> FastAPI:
    """An ASGI app. Without a token it answers only on loopback. Posted times with no zone are in `timezone`."""
    # FastAPI's own documentation pages load their scripts from other sites.
    problems: dict[int | str, Any] = {"4XX": {"model": bodies.Problem}, 503: {"model": bodies.Problem}}
    app = FastAPI(title="kerasrec", version=kerasrec.__version__, docs_url=None, redoc_url=None, responses=problems)
    if token is not None:
        check_token(token)
    metrics, answering = Metrics(service), Answering(service, timezone)
    app.add_middleware(Guard, token=token)
    app.add_middleware(Timing, metrics=metrics)
    for kind in KerasrecError, RequestValidationError:
        app.add_exception_handler(kind, _problem)
    _add_lists(app, answering, metrics)
    _add_writes(app, service, answering, metrics)
    _add_reports(app, service, answering, metrics, timezone)
    if token:
        _declare_token(app)
    return app


def _add_lists(app: FastAPI, answering: Answering, metrics: Metrics) -> None:
    # An explanation takes as long as dozens of lists, so those who want one queue apart.
    together, explained = Batcher(answering.recommend, 64), Batcher(answering.recommend, 1)

    def listed(answer: Json) -> Response:
        metrics.answers.labels(answer["model"]).inc()
        return _json(answer)

    @app.post("/recommend", response_model=bodies.Items)
    async def recommend(body: bodies.RecommendBody) -> Response:
        """The catalogue's best articles for a reader."""
        return listed(await (explained if body.explain else together)(body))

    @app.post("/rank", response_model=bodies.Items)
    def rank(body: bodies.RankBody) -> Response:
        """The given candidates, best first."""
        return listed(answering.rank(body))

    @app.post("/similar", response_model=bodies.Items)
    def similar(body: bodies.SimilarBody) -> Response:
        """The articles most like one."""
        return listed(answering.similar(body))

    @app.get("/articles", response_model=bodies.Found)
    def search(
        search: Annotated[str, Query(max_length=200)] = "",
        k: Annotated[int, Query(ge=1, le=bodies.LONGEST_PAGE)] = 20,
        offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
    ) -> Response:
        """The latest additions whose title or category holds every word of `search`."""
        return _json(answering.search(search, k, offset))


def _add_writes(app: FastAPI, service: Service, answering: Answering, metrics: Metrics) -> None:
    # Writers wait in the event loop's own threads, and so leave FastAPI's to the readers while the store is locked.
    commit = Batcher(answering.write, 1000)

    @app.post("/events", response_model=bodies.Receipt)
    async def post_events(body: bodies.EventsBody) -> Response:
        """Counts what readers were shown and clicked. The events are on the disk when the answer comes."""
        receipt = await commit(answering.entries(body))
        metrics.events.inc(receipt["count"])
        return _json(receipt)

    @app.post("/articles", response_model=bodies.Receipt)
    async def add_articles(body: bodies.ArticlesBody) -> Json:
        """Adds articles, or corrects the given fields of known ones. They are on the disk when the answer comes."""
        return await asyncio.to_thread(answering.add_articles, body)

    @app.delete("/articles/{article:path}")
    async def take_down(article: PathId) -> bodies.Receipt:
        """Takes an article down everywhere and for good, even one that has not come yet."""
        await asyncio.to_thread(service.take_down, article)
        return bodies.Receipt(count=1, unknown=[] if service.recommenders[0].has(article) else [article])

    @app.post("/forget")
    async def forget(body: bodies.ForgetBody) -> bodies.Receipt:
        """Erases a reader from the store and from every replica."""
        return bodies.Receipt(count=await asyncio.to_thread(service.forget, str(body.user)))


def _add_reports(app: FastAPI, service: Service, answering: Answering, metrics: Metrics, zone: str) -> None:
    page, policy = _page()

    @app.get("/", include_in_schema=False)
    async def index() -> HTMLResponse:
        return HTMLResponse(page, headers={"Content-Security-Policy": policy})

    @app.get("/readers/{user:path}", response_model=bodies.Reader)
    def reader(user: PathId) -> Json:
        """All that is stored about a reader."""
        return answering.reader(user)

    @app.get("/experiments", response_model=list[bodies.Experiment])
    def compare(since: datetime | None = None) -> list[Json]:
        """Each model's click rate, from the events that name their request. The latest experiment comes first."""
        return experiments.results(service.store, micros(as_time(since, zone)) if since else None)

    @app.get("/health")
    async def health() -> bodies.Health:
        """It answers 200 for as long as lists can be served."""
        models = zip(service.names, service.split.shares, service.memory.variants, strict=True)
        failing = sorted({job.partition(" ")[0] for job in list(service.problems)})
        return bodies.Health(
            status="ok" if service.store.writable and not failing else "degraded",
            model=service.names[0],
            models=[bodies.Served(name=name, share=share, version=x.version) for name, share, x in models],
            articles=len(service.recommenders[0]),
            last_event_age=service.last_event_age,
            store_writable=service.store.writable,
            failing=failing,
        )

    @app.get("/metrics", response_class=Response)
    async def measure() -> Response:
        """For Prometheus."""
        text = prometheus_client.generate_latest(metrics.registry)
        return Response(text, media_type=prometheus_client.CONTENT_TYPE_PLAIN_0_0_4)


def _json(document: Json) -> Response:
    """Spares the busy routes FastAPI's second check of what they have just made."""
    return Response(to_json(document), media_type="application/json")


def _declare_token(app: FastAPI) -> None:
    """For OpenAPI alone: the guard does the check."""
    schema = app.openapi()
    schema["components"]["securitySchemes"] = {"HTTPBearer": {"type": "http", "scheme": "bearer"}}
    for path in schema["paths"].keys() - PUBLIC_PATHS:
        for operation in schema["paths"][path].values():
            operation["security"] = [{"HTTPBearer": []}]


async def _problem(_: Request, error: Exception) -> JSONResponse:
    """One sentence, where FastAPI would send a list that repeats the whole request."""
    detail = str(error)
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        # A union's members show up in the path, as "constrained-str" or "as-id".
        path = [str(part) for part in first["loc"][1:] if not re.search("constrained-|^as-", str(part))]
        detail = f"{'.'.join(path) or 'The body'}: {first['msg']}."
        if first["type"] == "json_invalid":
            detail = f"The body is not valid JSON, at character {path[0]}."
    text = detail[:500].encode(errors="replace").decode()
    return JSONResponse({"detail": text}, 503 if isinstance(error, StoreError) else 422)


def _page() -> tuple[str, str]:
    """The page, and a policy under which no script or style but its own can run."""
    files = resources.files("kerasrec.serving")
    page = (files / "page.html").read_text(encoding="utf-8")
    policy = ["default-src 'none'", "connect-src 'self'", "img-src data:", "frame-ancestors 'none'"]
    for tag, name in ("style", "page.css"), ("script", "page.js"):
        text = (files / name).read_text(encoding="utf-8")
        page = page.replace(f"<{tag}></{tag}>", f"<{tag}>{text}</{tag}>")
        policy.append(f"{tag}-src 'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'")
    return page, "; ".join(policy)
