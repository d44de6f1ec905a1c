"""The routes."""

import asyncio
import json
import secrets
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from typing import Annotated, Any

from fastapi import Depends, FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from unpatch import defaults
from unpatch.detector import Denoising, Finding, Scanner
from unpatch.errors import UnpatchError
from unpatch.scanning import Scanned
from unpatch.scanning.editing import Edited, as_one_file, cleaning, edit_pages
from unpatch.service import schema
from unpatch.service.observing import Metrics, Observed
from unpatch.service.refusals import HEADERS, OutOfTimeError, UnauthorisedError, status_of
from unpatch.service.settings import Settings
from unpatch.service.uploads import Upload, Uploads
from unpatch.service.workers import StopCheck, Workers

_MEDIA_TYPES = {".jpg": "image/jpeg", ".tif": "image/tiff", ".zip": "application/zip"}


def create_app(scanner: Scanner | None = None, settings: Settings | None = None) -> FastAPI:
    """Makes the service, to mount in a server of your own.

    Args:
        scanner: decides the detector, the limits and the cores.
        settings: the token, and the limits on requests.

    Returns:
        The ASGI application.
    """
    scanner = scanner or Scanner(max_pixels=defaults.SERVED_MAX_PIXELS, max_frames=defaults.SERVED_MAX_FRAMES)
    service = _Service(scanner, settings or Settings())
    # FastAPI's own pages of docs would load scripts from the internet.
    app = FastAPI(title="unpatch", version=version("unpatch"), docs_url=None, redoc_url=None)
    app.add_middleware(Observed, metrics=service.metrics)
    app.add_exception_handler(UnpatchError, _refuse)
    app.add_exception_handler(RequestValidationError, _refuse)
    guard = [Depends(_token_check(service.settings.token))] if service.settings.token else []
    post = partial(app.post, dependencies=guard, openapi_extra=schema.PICTURE_BODY)
    post("/scan", response_model=schema.Record, responses=schema.REFUSALS)(service.scan)
    post("/clean", response_class=Response, responses={200: schema.CLEANED, **schema.REFUSALS})(service.clean)
    app.get("/health")(service.health)
    unauthorised = {"responses": {401: schema.REFUSALS[401]}, "dependencies": guard}
    app.get("/metrics", response_class=PlainTextResponse, **unauthorised)(service.report_metrics)  # type: ignore[arg-type]
    return app


class _Service:
    def __init__(self, scanner: Scanner, settings: Settings) -> None:
        self.scanner = scanner.on_one_thread()
        self.settings = settings
        self.uploads = Uploads(settings.max_body)
        self.workers = Workers(scanner.workers, settings.queue)
        self.metrics = Metrics(self.workers)

    async def scan(self, request: Request) -> Response:
        """Says whether the picture holds a patch, and where."""

        def work(content: bytes, check: StopCheck) -> Finding:
            findings = []
            for finding in self.scanner.scan_frames(content):
                findings.append(finding)
                check()
            return max(findings, key=lambda finding: finding.score)

        upload, finding = await self._process(request, work)
        request.state.finding = finding
        return _json(Scanned("", finding).to_dict() | {"source": upload.name})

    async def clean(
        self,
        request: Request,
        denoise: Annotated[bool | None, Query(description="By default, in a picture that holds a patch")] = None,
        full_strength: Annotated[bool, Query(description="Leave no grain")] = False,
    ) -> Response:
        """Gives the picture back with its patches filled. One that needs no change comes back byte for byte."""
        edit = cleaning(self.scanner, Denoising(denoise, full_strength))

        def work(content: bytes, check: StopCheck) -> Edited:
            return as_one_file(edit_pages(self.scanner, content, edit, each_frame=check))

        upload, cleaned = await self._process(request, work)
        request.state.finding = cleaned.finding
        done = {
            "Patched": cleaned.finding.patched,
            "Score": round(cleaned.finding.score, 6),
            "Filled": cleaned.filled,
            "Denoised": cleaned.denoised,
        }
        return Response(
            cleaned.content or upload.content,
            headers={f"Unpatch-{name}": json.dumps(value) for name, value in done.items()},
            media_type=_MEDIA_TYPES.get(cleaned.suffix, f"image/{cleaned.suffix[1:]}"),
        )

    async def health(self) -> dict[str, str]:
        """Answers at once, however full the queue is."""
        return {"status": "ok"}

    async def report_metrics(self) -> Response:
        """For Prometheus."""
        return Response(generate_latest(self.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    async def _process[Result](
        self, request: Request, work: Callable[[bytes, StopCheck], Result]
    ) -> tuple[Upload, Result]:
        self.workers.require_room()  # Before the body is read, which makes refusing cheap.
        try:
            async with asyncio.timeout(self.settings.timeout), self.uploads.read(request) as upload:
                return upload, await self.workers.run(partial(work, upload.content))
        except TimeoutError as error:
            raise OutOfTimeError(f"the request took more than {self.settings.timeout:g} s") from error


def _token_check(token: str) -> Callable[..., Any]:
    async def check(given: Any = Depends(HTTPBearer(auto_error=False))) -> None:  # noqa: B008
        if not (given and secrets.compare_digest(given.credentials.encode(), token.encode())):
            raise UnauthorisedError("send the service's token in the header Authorization: Bearer TOKEN")

    return check


async def _refuse(_: Request, error: Any) -> Response:
    if isinstance(error, RequestValidationError):
        error = UnpatchError("; ".join(f"{fault['loc'][-1]}: {fault['msg']}" for fault in error.errors()))
    status = status_of(error)
    return _json({"error": str(error)}, status, HEADERS.get(status))


def _json(value: object, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(json.dumps(value), status, headers, "application/json")
