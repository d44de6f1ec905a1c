"""Reads a request's picture, raw or from a form, into memory and nowhere else."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from starlette.datastructures import Headers, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect, Request

from unpatch.errors import TooLargeError, UnpatchError, UnsupportedFileError
from unpatch.media.pictures import refuse_camera_raw
from unpatch.service.refusals import BusyError

_BODIES_IN_ALL = 4  # All requests together may hold as many bytes as this many largest bodies.
_MOST_FIELDS = 16


@dataclass(frozen=True)
class Upload:
    content: bytes
    name: str = "-"


class Uploads:
    """Counts bytes as they come, so that a slow caller holds only as much room as it has filled."""

    def __init__(self, largest: int) -> None:
        self._largest = largest
        self._held = 0

    @asynccontextmanager
    async def read(self, request: Request) -> AsyncIterator[Upload]:
        if request.headers.get("content-encoding", "identity") != "identity":
            raise UnsupportedFileError("a body with a content encoding is not read; send the picture as it is")
        self._check_size(int(request.headers.get("content-length", 0)))
        size = 0

        async def chunks() -> AsyncGenerator[bytes]:
            nonlocal size
            async for chunk in request.stream():
                size += len(chunk)
                self._held += len(chunk)
                self._check_size(size)
                if self._held > _BODIES_IN_ALL * self._largest:
                    raise BusyError("too many uploads are in memory")
                yield chunk

        try:
            if request.headers.get("content-type", "").lower().startswith("multipart/"):
                yield await self._from_form(request.headers, chunks())
            else:
                yield Upload(b"".join([chunk async for chunk in chunks()]))
        except ClientDisconnect as error:
            raise UnpatchError("the body was cut short") from error
        finally:
            self._held -= size

    def _check_size(self, size: int) -> None:
        if size > self._largest:
            raise TooLargeError(f"the body is over the limit of {self._largest / 1e6:g} MB")

    async def _from_form(self, headers: Headers, chunks: AsyncGenerator[bytes]) -> Upload:
        parser = MultiPartParser(headers, chunks, max_files=1, max_fields=_MOST_FIELDS)
        parser.spool_max_size = self._largest  # Past this it would go to disk.
        try:
            form = await parser.parse()
        except UnpatchError:
            raise
        except (MultiPartException, ValueError) as error:
            raise UnpatchError(f"the form cannot be read: {error}") from error
        files = [value for _, value in form.multi_items() if isinstance(value, UploadFile)]
        if not files:
            raise UnpatchError("the form holds no file; send the picture as one, with a file name")
        upload = Upload(await files[0].read(), files[0].filename or "-")
        await form.close()
        refuse_camera_raw(upload.name)
        return upload
