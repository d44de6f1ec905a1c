"""The HTTP service's throughput, and how it stands an overload. The clients share its cores."""

import asyncio
import json
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager

import numpy as np
from scanning import some_patched
from timing import Figure, resident_mb, seconds

from unpatch import Scanner
from unpatch.media.saving import encode_jpeg
from unpatch.parallel import ordered_map

CLIENTS = 8
ROUNDS = 3
OVERLOAD, OVERLOAD_SECONDS = 10, 60


@contextmanager
def running(scratch):
    log = scratch / "service.log"
    with (
        log.open("w") as file,
        subprocess.Popen([sys.executable, "-m", "unpatch", "serve", "--port", "0"], stderr=file) as server,
    ):
        while not log.read_text():
            time.sleep(0.1)
        try:
            yield server.pid, json.loads(log.read_text().splitlines()[0])["port"]
        finally:
            server.terminate()


async def request(connection, route, body=None):
    """A bare client, since a full one would take a good part of a core. Returns the status."""
    reader, writer = connection
    head = (
        f"{'POST' if body else 'GET'} {route} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body or b'')}\r\n\r\n"
    )
    writer.write(head.encode() + (body or b""))
    answer = await reader.readuntil(b"\r\n\r\n")
    await reader.readexactly(int(answer.split(b"content-length: ")[1].split()[0]))
    return int(answer.split()[1])


async def post_all(port, bodies):
    async def client(remaining):
        connection = await asyncio.open_connection("127.0.0.1", port)
        for body in remaining:
            if (status := await request(connection, "/scan", body)) != 200:
                raise RuntimeError(f"the service answered {status}")
        connection[1].close()

    shared = iter(bodies)
    await asyncio.gather(*(client(shared) for _ in range(CLIENTS)))


async def flood(port, bodies, rate):
    """Sends on a schedule, whatever the answers. Returns the statuses, and each health check's seconds."""
    statuses, checks, idle = Counter(), [], []

    async def send(route, body=None):
        start = time.perf_counter()
        connection = idle.pop() if idle and body else await asyncio.open_connection("127.0.0.1", port)
        try:
            statuses[route, await request(connection, route, body)] += 1
        except OSError, asyncio.IncompleteReadError:  # The service closes a connection that is left idle.
            return await send(route, body)
        if body:
            return idle.append(connection)
        connection[1].close()
        return checks.append(time.perf_counter() - start)

    start = time.perf_counter()
    async with asyncio.TaskGroup() as tasks:
        for number in range(round(rate * OVERLOAD_SECONDS)):
            if (early := start + number / rate - time.perf_counter()) > 0 or number % 10 == 0:
                await asyncio.sleep(early)
            tasks.create_task(send("/scan", bodies[number % len(bodies)]))
            if number % round(rate) == 0:
                tasks.create_task(send("/health"))
    return statuses, checks, time.perf_counter() - start


def service(data, scratch):
    bodies = [encode_jpeg(picture, 90) for picture in some_patched(data, 640, 480, 400)]
    scanner = Scanner().on_one_thread()
    with running(scratch) as (pid, port):
        asyncio.run(post_all(port, bodies[:20]))
        inside = served = 0
        for _ in range(ROUNDS):
            inside += seconds(list, ordered_map(scanner.scan, bodies))
            served += seconds(asyncio.run, post_all(port, bodies))
        capacity, ceiling = (ROUNDS * len(bodies) / elapsed for elapsed in (served, inside))
        yield Figure("640 x 480 JPEGs, 8 clients", "HTTP", capacity, "pictures/s", None, "in process", ceiling)
        statuses, checks, elapsed = asyncio.run(flood(port, bodies, OVERLOAD * capacity))
        peak = resident_mb(pid, "VmHWM")
    for (route, status), count in sorted(statuses.items()):
        yield Figure(
            f"ten times its capacity for a minute: {route} {status}", "HTTP", count / elapsed, "answers/s", peak
        )
    yield Figure("ten times its capacity for a minute: slowest health check", "HTTP", 1000 * np.max(checks), "ms")
