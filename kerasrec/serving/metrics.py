"""What the server tells Prometheus."""

import math
import time
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from kerasrec.serving.service import Service

_SECONDS = (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5)


class Metrics:
    """Those of one replica. No label holds a reader's or an article's id."""

    def __init__(self, service: Service) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        own: dict[str, Any] = {"namespace": "kerasrec", "registry": registry}
        labels = "method", "route", "status"
        self.requests = Histogram("request_seconds", "Time to answer.", labels, buckets=_SECONDS, **own)
        self.answers = Counter("answers", "Lists that each model gave.", ["model"], **own)
        self.events = Counter("events", "Events that this replica stored.", **own)
        for name, description, read in (
            ("articles", "Articles that were not taken down.", lambda: len(service.recommenders[0])),
            ("log_position", "The last entry that this replica has read.", lambda: service.memory.number),
            ("last_event_age_seconds", "On any replica.", lambda: _or_nan(service.last_event_age)),
            ("store_writable", "Whether the latest write succeeded.", lambda: service.store.writable),
            ("failing_jobs", "Background jobs whose latest attempt failed.", lambda: len(service.problems)),
        ):
            Gauge(name, description, **own).set_function(read)


class Timing:
    """ASGI middleware that times every request."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._requests = app, metrics.requests

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        start, status = time.perf_counter(), 500

        async def noting(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            return await self._app(scope, receive, noting)
        finally:
            # A route's pattern and never the path, so that a client cannot make labels without end.
            route = scope.get("route")
            known = route is not None and scope["method"] in route.methods
            labels = (scope["method"], route.path_format) if known else ("", "")  # type: ignore[union-attr]
            self._requests.labels(*labels, status).observe(time.perf_counter() - start)


def _or_nan(value: float | None) -> float:
    return math.nan if value is None else value
