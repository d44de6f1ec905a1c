"""Prometheus metrics, and a log line for each request. Neither holds a file name, a query or a token."""

import json
import logging
import time
from datetime import UTC, datetime

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from unpatch.service.workers import Workers

_LOG = logging.getLogger("unpatch.service")
_POLLED = {"/health", "/metrics"}


class Metrics:
    def __init__(self, workers: Workers) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter("unpatch_requests", "Requests answered", ["route", "status"], registry=registry)
        self.seconds = Histogram("unpatch_request_seconds", "Time to a 200 answer", ["route"], registry=registry)
        self.pictures = Counter("unpatch_pictures", "Pictures scanned", ["patched"], registry=registry)
        Gauge("unpatch_jobs", "Pictures being scanned or waiting", registry=registry).set_function(lambda: workers.jobs)


class Observed:
    """ASGI middleware."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self.app = app
        self.metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start = time.perf_counter()
        status = 500

        async def noting_the_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self.app(scope, receive, noting_the_status)
        finally:
            if scope["type"] == "http":
                self._record(scope, status, time.perf_counter() - start)

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        route = scope["route"].path if "route" in scope else "other"  # Callers must not be able to invent labels.
        self.metrics.requests.labels(route, status).inc()
        if status == 200:
            self.metrics.seconds.labels(route).observe(seconds)
        fields = {"route": route, "status": status, "ms": round(1000 * seconds, 1)}
        if finding := scope.get("state", {}).get("finding"):
            self.metrics.pictures.labels(str(finding.patched).lower()).inc()
            fields |= {"patched": finding.patched, "score": round(finding.score, 3)}
        _LOG.log(logging.DEBUG if route in _POLLED else logging.INFO, "request", extra={"fields": fields})


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line)
