"""Shares work out on Ray Data. The workers run the very functions that one machine's threads run."""

import contextlib
import ipaddress
import logging
import os
import pickle
import queue
import secrets
import socket
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from unpatch.errors import UnpatchError, needs_extra
from unpatch.parallel import Mapper, usable_cores

LOOPBACK = "127.0.0.1"
# With statistics off, Ray still posts a report saying so. This sends it to a closed port on this machine.
_NO_REPORTS = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": f"http://{LOOPBACK}:9"}
# Otherwise Ray finds its own address by way of a public one.
_LOOPBACK_ONLY = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
# One Ray Data job takes at most this much input, so that the driver's memory stays constant.
_JOB_ITEMS, _JOB_BYTES = 50_000, 200 << 20
_TASK_ITEMS = 128
_PATIENCE = 5  # seconds


@contextlib.contextmanager
def ray_cluster(address: str) -> Iterator[Mapper]:
    """Connects to the cluster at HOST:PORT, or starts one for "local", and yields what `cluster=` arguments take.

    Every node needs unpatch installed, and must see the inputs and outputs at the same paths as this machine.
    """
    with contextlib.ExitStack() as stack:
        if address == "local":
            address = stack.enter_context(local_cluster([usable_cores()])).address
        own_address = _reach(address)
        stack.enter_context(
            _environment(_NO_REPORTS | (_LOOPBACK_ONLY if ipaddress.ip_address(own_address).is_loopback else {}))
        )
        ray = _ray()
        try:
            ray.init(address, _node_ip_address=own_address, logging_level=logging.ERROR, log_to_driver=False)
        except Exception as error:  # A wrong token, version or port each raise their own type.
            raise UnpatchError(f"the Ray cluster at {address} cannot be joined ({error})") from error
        stack.callback(ray.shutdown)
        context = import_module("ray.data").DataContext.get_current()
        context.execution_options.preserve_order, context.enable_progress_bars = True, False
        logging.getLogger("ray.data").setLevel(logging.CRITICAL)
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


def _map(address: str, work: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    ray = _ray()
    task = partial(_run_task, ray.put(work), str(Path.cwd()))
    for job in _jobs(items):
        blocks = min(len(job), max(len(job) // _TASK_ITEMS, 4 * int(ray.cluster_resources().get("CPU", 1))))
        # Ray runs a lost task again and passes each block on once, so nothing is lost or doubled.
        results = ray.data.from_items(job, override_num_blocks=blocks).map_batches(
            task, batch_size=None, batch_format="pyarrow"
        )
        for row in _while_reachable(address, results.iter_rows()):
            result = pickle.loads(row["result"])
            if isinstance(result, Exception):
                raise result
            yield result


def _jobs(items: Iterable[Any]) -> Iterator[list[dict[str, bytes]]]:
    job, size = [], 0
    for item in items:
        job.append({"item": pickle.dumps(item)})
        size += len(job[-1]["item"])
        if len(job) == _JOB_ITEMS or size > _JOB_BYTES:
            yield job
            job, size = [], 0
    if job:
        yield job


def _run_task(reference: Any, folder: str, batch: Any) -> Any:
    with contextlib.suppress(FileNotFoundError):  # Only relative paths need it, and they then fail by name.
        os.chdir(folder)
    work, results = import_module("ray").get(reference), []
    for item in batch["item"].to_pylist():
        try:
            results.append(work(pickle.loads(item)))
        except (UnpatchError, OSError) as error:  # Raised again on the driver, as it would be on one machine.
            results.append(error)
    return import_module("pyarrow").table({"result": list(map(pickle.dumps, results))})


def _while_reachable(address: str, rows: Iterable[Any]) -> Iterator[Any]:
    """Ray waits for a lost cluster and then ends the process, so a thread fetches rows while this one watches."""
    handover: queue.Queue[Any] = queue.Queue(_TASK_ITEMS)

    def fetch() -> None:
        try:
            for row in rows:
                handover.put(row)
            handover.put(None)
        except Exception as error:
            handover.put(error)

    threading.Thread(target=fetch, daemon=True).start()
    while True:
        try:
            row = handover.get(timeout=_PATIENCE)
        except queue.Empty:
            _reach(address)
            continue
        if row is None:
            return
        if isinstance(row, Exception):
            raise UnpatchError(f"the Ray cluster at {address} failed: {row}") from row
        yield row
