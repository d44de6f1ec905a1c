"""A thread for each core, behind a queue of bounded length."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from unpatch.service.refusals import BusyError, OutOfTimeError

type StopCheck = Callable[[], None]
"""Raises once nobody waits for the result."""


class Workers:
    def __init__(self, count: int, queue: int) -> None:
        self._pool = ThreadPoolExecutor(count, "unpatch")
        self._room = count + queue
        self._jobs: set[Future] = set()

    @property
    def jobs(self) -> int:
        """Those that run or wait. One that outlives its request counts until it ends."""
        return len(self._jobs)

    def require_room(self) -> None:
        if self.jobs >= self._room:
            raise BusyError("the queue is full")

    async def run[Result](self, work: Callable[[StopCheck], Result]) -> Result:
        self.require_room()
        abandoned = threading.Event()

        def check() -> None:
            if abandoned.is_set():
                raise OutOfTimeError("the request's time is up")

        job = self._pool.submit(work, check)
        self._jobs.add(job)
        job.add_done_callback(self._jobs.discard)
        try:
            return await asyncio.wrap_future(job)
        finally:
            abandoned.set()
