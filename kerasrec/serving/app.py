"""The HTTP interface."""

import base64
import hashlib
import re
from collections.abc import Iterable
from importlib import resources
from itertools import islice
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Depends, FastAPI, Query, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse
from fastapi.security import HTTPBearer

import kerasrec
from kerasrec.errors import KerasrecError
from kerasrec.serving import bodies
from kerasrec.serving.bodies import Health, Item, Items, Receipt
from kerasrec.serving.guard import Guard, check_token
from kerasrec.serving.messages import Event, Recommendation, as_time
from kerasrec.serving.service import Service
from kerasrec.serving.store import StoreError


def create_app(service: Service, token: str | None = None, timezone: str = "") -> FastAPI:
    """An ASGI app. Without a token it answers only on loopback. Posted times with no zone are in `timezone`."""
    # FastAPI's own documentation pages load their scripts from other sites.
    app = FastAPI(title="kerasrec", version=kerasrec.__version__, docs_url=None, redoc_url=None)
    if token is not None:
        check_token(token)
    app.add_middleware(Guard, token=token)
    for kind in KerasrecError, RequestValidationError:
        app.add_exception_handler(kind, _problem)
    page, policy = _page()

    @app.get("/", include_in_schema=False)
    async def index() -> HTMLResponse:
        return HTMLResponse(page, headers={"Content-Security-Policy": policy})

    @app.get("/health")
    async def health() -> Health:
        return Health(model=service.recommender.model.name, articles=len(service.recommender))

    declared = [Depends(HTTPBearer(auto_error=False))] if token else []  # for OpenAPI alone: the guard does the check
    app.include_router(_routes(service, timezone), dependencies=declared, responses={"4XX": {"model": bodies.Problem}})
    return app


def _routes(service: Service, zone: str) -> APIRouter:
    api, recommender = APIRouter(), service.recommender

    def unknown(ids: Iterable[Any]) -> list[str]:
        return [name for name in dict.fromkeys(map(str, ids)) if name not in recommender]

    def arguments(body: bodies.QueryBody) -> dict[str, Any]:
        """The body's fields, with the times of its clicks in UTC."""
        history = [
            {"id": x.id, "time": x.time and as_time(x.time, zone)} if isinstance(x, bodies.ClickBody) else x
            for x in body.history
        ]
        return {**dict(body), "history": history}

    def read(body: bodies.QueryBody) -> list[Any]:
        return [getattr(click, "id", click) for click in body.history]

    def items(results: list[Recommendation], mentioned: Iterable[Any]) -> Items:
        return Items(articles=[Item.of(result) for result in results], unknown=unknown(mentioned))

    @api.post("/recommend")
    def recommend(body: bodies.RecommendBody) -> Items:
        """The catalogue's best articles for a reader."""
        return items(recommender.recommend(**arguments(body)), [*read(body), *body.block])

    @api.post("/rank")
    def rank(body: bodies.RankBody) -> Items:
        """The given candidates, best first."""
        return items(recommender.rank(**arguments(body)), [*read(body), *body.candidates])

    @api.post("/similar")
    def similar(body: bodies.SimilarBody) -> Items:
        """The articles most like one."""
        return items(recommender.similar(**dict(body)), body.block)

    @api.get("/articles")
    def search(
        search: Annotated[str, Query(max_length=200)] = "", k: Annotated[int, Query(ge=1, le=100)] = 20
    ) -> Items:
        """The latest additions whose title or category holds every word of `search`."""
        articles, words = recommender.articles, search.casefold().split()
        rows = zip(articles.ids[::-1], articles.titles[::-1], articles.categories[::-1], strict=True)
        found = (row for row in rows if all(word in f"{row[1]} {row[2]}".casefold() for word in words))
        return items([Recommendation(name, np.nan, title, category) for name, title, category in islice(found, k)], [])

    @api.post("/articles")
    def add_articles(body: bodies.ArticlesBody) -> Receipt:
        """Adds articles, in place of any with the same ids. They are on the disk when the answer comes."""
        rows = [
            {**dict(row), "published": row.published and str(as_time(row.published, zone))} for row in body.articles
        ]
        return Receipt(count=service.add_articles(rows))

    @api.post("/events")
    def post_events(body: bodies.EventsBody) -> Receipt:
        """Counts what readers were shown and clicked. The events are on the disk when the answer comes."""
        events = [Event(**{**arguments(event), "time": as_time(event.time, zone)}) for event in body.events]
        service.observe(events)
        return Receipt(count=len(events), unknown=unknown(i for e in events for i in e.shown or e.clicked))

    @api.post("/forget")
    def forget(body: bodies.ForgetBody) -> Receipt:
        """Erases a reader from the store and from the running server."""
        return Receipt(count=service.forget(str(body.user)))

    return api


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
    page = (resources.files("kerasrec.serving") / "page.html").read_text(encoding="utf-8")
    policy = ["default-src 'none'", "connect-src 'self'", "img-src data:", "frame-ancestors 'none'"]
    for tag, text in re.findall(r"<(script|style)>(.*?)</\1>", page, re.DOTALL):
        policy.append(f"{tag}-src 'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'")
    return page, "; ".join(policy)
