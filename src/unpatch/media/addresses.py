"""Stream addresses. Any part but the scheme, host and port may be a secret, so no other is ever shown."""

import ipaddress
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import quote

PROTOCOLS = ("http", "https", "rtsp", "rtsps", "rtspt", "rtmp", "rtmps", "tcp", "udp")
# A path keeps one slash of the two.
_URL = re.compile(rf"\s*(?:([a-z][a-z0-9+.-]+)://|({'|'.join(PROTOCOLS)}|srt):/)(.*)", re.IGNORECASE | re.DOTALL)
_HOST_AND_PORT = re.compile(r"([\w.-]+|\[[0-9a-f:.]+\])(:\d{1,5})?", re.IGNORECASE)
_HIDDEN_HOST = "(host hidden)"


class Stream(str):
    """A stream's name, which is safe to print and to store. Only `address` holds the whole URL."""

    address: str
    scheme: str


def is_url(source: object) -> bool:
    return isinstance(source, str | Path) and _URL.match(str(source)) is not None


def as_stream(url: str | Path, number: int = 1) -> Stream:
    """`number` tells it from earlier streams of the same host."""
    if isinstance(url, Stream):
        return url
    match = _URL.match(str(url))
    assert match
    scheme = (match[1] or match[2]).lower()
    host, rest = _host_and_rest(match[3].strip())
    stream = Stream(f"{scheme}://{host}" + (f"#{number}" if number > 1 else ""))
    stream.scheme = scheme
    stream.address = f"{scheme}://{rest}"
    return stream


def with_streams_named(sources: Iterable[Path | str]) -> Iterator[Path | str]:
    """The sources, with each URL as a `Stream` whose name no other has."""
    addresses: dict[str, list[str]] = defaultdict(list)
    for source in sources:
        if is_url(source) and not isinstance(source, Stream):
            of_host = addresses[as_stream(source)]
            if str(source) not in of_host:
                of_host.append(str(source))
            source = as_stream(source, of_host.index(str(source)) + 1)
        yield source


def shown_name(source: object) -> str:
    return f"{as_stream(source) if isinstance(source, str | Path) and is_url(source) else source}"


def _host_and_rest(rest: str) -> tuple[str, str]:
    """From all that follows the scheme: the host and port to show, and the same text in a form that FFmpeg reads."""
    authority, *_ = re.split("[/?#]", rest, maxsplit=1)
    user, _, host = authority.rpartition("@")
    is_well_formed = _HOST_AND_PORT.fullmatch(host) is not None
    if "@" not in rest.removeprefix(authority):
        return (host if is_well_formed else _HIDDEN_HOST), rest
    # A later @ is in the path or the query, or else it ends a password that holds one of / ? #.
    if is_well_formed and (_is_local_or_numeric(host) or not (user or ":" in host)):
        return host, rest
    secret, _, after = rest.rpartition("@")
    host, *_ = re.split("[/?#]", after, maxsplit=1)
    if is_well_formed or not _HOST_AND_PORT.fullmatch(host):
        return _HIDDEN_HOST, rest
    return (host if "@" not in secret else _HIDDEN_HOST), f"{quote(secret, safe=':%')}@{after}"


def _is_local_or_numeric(host: str) -> bool:
    name = re.sub(r":\d+$", "", host).strip("[]")
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return name == "localhost"
    return True
