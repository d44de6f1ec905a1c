"""Ordered work on several cores, in bounded memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

type Mapper = Callable[..., Iterator[Any]]
"""Applies a function to items and yields the results in order: `ordered_map` here, or a Ray cluster."""


def usable_cores() -> int:
    """Those that the process may run on, within its container's quota."""
    import cv2  # Here, so that `unpatch --help` does not wait for it.

    return cv2.getNumberOfCPUs()


def ordered_map[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item], workers: int | None = None
) -> Iterator[Result]:
    """Like `map`, on threads: decoders, OpenCV and ONNX Runtime all release the GIL.

    It reads only a little ahead, so `items` may be endless. If `items` raises, the results of the items
    before the error come first, which `Executor.map` would drop.
    """
    workers = workers or usable_cores()
    if workers == 1:
        yield from map(work, items)
        return
    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(workers)
    remaining = iter(items)
    try:
        while True:
            try:
                pending.append(pool.submit(work, next(remaining)))
            except StopIteration:
                break
            except Exception as error:
                pending.append(Future())
                pending[-1].set_exception(error)
                break
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
