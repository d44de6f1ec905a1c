"""Shares work out on Ray. The workers run the very functions that one machine's threads run."""

import contextlib
import ipaddress
import logging
import os
import secrets
import socket
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import Any

from unpatch.errors import UnpatchError, needs_extra
from unpatch.parallel import Mapper, usable_cores

LOOPBACK = "127.0.0.1"
# With statistics off, Ray still posts a report saying so. This sends it to a closed port on this machine.
_NO_REPORTS = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": f"http://{LOOPBACK}:9"}
# Otherwise Ray finds its own address by way of a public one.
_LOOPBACK_ONLY = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
_MOST_TASK_ITEMS = 64
_TASKS_A_CORE = 3  # No more are out at once, so that the driver's memory stays constant.
_RETRIES = 2  # of a task whose worker died
_PATIENCE = 5  # seconds


@contextlib.contextmanager
def ray_cluster(address: str) -> Iterator[Mapper]:
    """Connects to a Ray cluster for the length of a `with` block.

    Every node needs unpatch installed, and must see the inputs and outputs at the same paths as this machine.

    Args:
        address: HOST:PORT, or "local" to start one.

    Yields:
        What `cluster=` arguments take.

    Raises:
        UnpatchError: if it cannot be reached or joined, or is lost.
    """
    with contextlib.ExitStack() as stack:
        if address == "local":
            address = stack.enter_context(local_cluster([usable_cores()])).address
        own_address = _reach(address)
        is_local = ipaddress.ip_address(own_address).is_loopback
        stack.enter_context(_environment(_NO_REPORTS | (_LOOPBACK_ONLY if is_local else {})))
        ray = _ray()
        try:
            ray.init(address, _node_ip_address=own_address, logging_level=logging.ERROR, log_to_driver=False)
        except Exception as error:  # A wrong token, version or port each raise their own type.
            raise UnpatchError(f"the Ray cluster at {address} cannot be joined ({error})") from error
        stack.callback(ray.shutdown)
        yield partial(_map, address)


@contextlib.contextmanager
def local_cluster(cores: Sequence[int]) -> Iterator[Any]:
    """A `ray.cluster_utils.Cluster` with a node for each entry, which reaches nothing but loopback."""
    token = {"RAY_AUTH_TOKEN": secrets.token_hex(32)}
    with _environment(_NO_REPORTS | _LOOPBACK_ONLY | token), tempfile.TemporaryDirectory() as home:
        _ray()
        cluster = import_module("ray.cluster_utils").Cluster()
        # Without this file in its home, Ray asks the clouds' metadata addresses which cloud it is on.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        try:
            with _environment({"HOME": home}):
                for count in cores:
                    cluster.add_node(
                        num_cpus=count, node_ip_address=LOOPBACK, include_dashboard=False, object_store_memory=1 << 30
                    )
            yield cluster
        finally:
            cluster.shutdown()


def _ray() -> Any:
    with needs_extra("ray"):
        ray = import_module("ray")
    # Read once, at import, and the caller may have imported Ray already.
    if os.environ.get("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER") == "0":
        ray._private.ray_constants.ENABLE_RAY_CLUSTER = False
    return ray


@contextlib.contextmanager
def _environment(values: Mapping[str, str]) -> Iterator[None]:
    earlier = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(earlier)


def _reach(address: str) -> str:
    """This machine's address as the cluster sees it. Ray itself would keep trying a dead cluster for minutes."""
    host, _, port = address.rpartition(":")
    if not host or not port.isdecimal() or "/" in host:
        raise UnpatchError(f"give the Ray cluster as HOST:PORT, or as local, not {address!r}")
    try:
        with socket.create_connection((host.strip("[]"), int(port)), _PATIENCE) as connection:
            return connection.getsockname()[0]
    except (OSError, OverflowError) as error:
        raise UnpatchError(f"the Ray cluster at {address} cannot be reached ({error})") from error


def _map(
    address: str, work: Callable[[Any], Any], items: Iterable[Any], crashed: Callable[[Any], Any] | None = None
) -> Iterator[Any]:
    """`crashed` gives the result for an item that kills each worker that takes it. Without it, that is an error."""
    ray = _ray()
    remote = ray.remote(max_retries=_RETRIES, scheduling_strategy="SPREAD")(_run_task)
    submit = partial(remote.remote, ray.put(work), str(Path.cwd()))
    most_out = _TASKS_A_CORE * int(ray.cluster_resources().get("CPU", 1))
    remaining = iter(items)
    pending: deque[tuple[list[Any], Any]] = deque()
    submitted = 0
    while True:
        # Tasks grow with the job, so that a short one still reaches every core.
        size = min(_MOST_TASK_ITEMS, 1 + submitted // (2 * most_out))
        if len(pending) < most_out and (share := list(islice(remaining, size))):
            pending.append((share, submit(share)))
            submitted += len(share)
            continue
        if not pending:
            return
        share, task = pending.popleft()
        results = _results(address, task)
        if results is not None:
            yield from map(_raised, results)
        elif len(share) > 1:  # Which of them it was shows when each has a task of its own.
            pending.extendleft(([item], submit([item])) for item in reversed(share))
        elif crashed:
            yield crashed(share[0])
        else:
            raise UnpatchError(f"the Ray cluster at {address} failed: one item kills each worker that takes it")


def _results(address: str, task: Any) -> list[Any] | None:
    """None if its workers died."""
    ray = _ray()
    while not ray.wait([task], timeout=_PATIENCE)[0]:
        _reach(address)  # Ray would wait for a lost cluster, and then end the process.
    try:
        return ray.get(task)
    except ray.exceptions.WorkerCrashedError, ray.exceptions.OutOfMemoryError:
        return None
    except ray.exceptions.RayError as error:
        raise UnpatchError(f"the Ray cluster at {address} failed: {error}") from error


def _raised(result: Any) -> Any:
    if isinstance(result, Exception):
        raise result
    return result


def _run_task(work: Callable[[Any], Any], folder: str, items: list[Any]) -> list[Any]:
    with contextlib.suppress(FileNotFoundError):  # Only relative paths need it, and they then fail by name.
        os.chdir(folder)
    results = []
    for item in items:
        try:
            results.append(work(item))
        except (UnpatchError, OSError) as error:  # Raised again on the driver, as it would be on one machine.
            results.append(error)
    return results
