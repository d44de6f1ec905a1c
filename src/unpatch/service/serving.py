"""Runs the application on Uvicorn."""

import ipaddress
import logging
import socket
from contextlib import suppress

import uvicorn

from unpatch import defaults
from unpatch.detector import Scanner
from unpatch.errors import UnpatchError
from unpatch.service.app import create_app
from unpatch.service.observing import JsonLines
from unpatch.service.settings import Settings

_LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"json": {"()": JsonLines}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
    "loggers": {
        name: {"handlers": ["stderr"], "level": level, "propagate": False}
        for name, level in (("unpatch.service", "INFO"), ("uvicorn", "WARNING"))
    },
}


def serve(
    port: int = defaults.PORT,
    host: str = defaults.HOST,
    scanner: Scanner | None = None,
    settings: Settings | None = None,
) -> None:
    """Serves until SIGTERM or Ctrl-C, and then answers the requests that it has taken on.

    The log goes to standard error, as JSON lines.

    Args:
        port: with 0 a free one is chosen, and logged.
        host: any but loopback needs a token in the settings.
        scanner: decides the detector, the limits and the cores.
        settings: the token, and the limits on requests.

    Raises:
        UnpatchError: if it cannot listen there, or the host needs a token.
    """
    settings = settings or Settings()
    with _listening(host, port, settings) as listener:
        config = uvicorn.Config(
            create_app(scanner, settings),
            log_config=_LOGGING,
            access_log=False,
            server_header=False,
            ws="none",
            timeout_graceful_shutdown=round(settings.timeout) + 1,
        )
        log = logging.getLogger("unpatch.service")
        log.info("listening", extra={"fields": {"host": host, "port": listener.getsockname()[1]}})
        with suppress(KeyboardInterrupt):  # Uvicorn raises the signal again once it has drained.
            uvicorn.Server(config).run([listener])
        log.info("stopped")


def _listening(host: str, port: int, settings: Settings) -> socket.socket:
    try:
        addresses = socket.getaddrinfo(host or None, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)
        family, *_, address = addresses[0]
        if not (settings.token or ipaddress.ip_address(address[0]).is_loopback):
            raise UnpatchError(f"other machines can reach {address[0]}, so it needs a token; set UNPATCH_TOKEN")
        listener = socket.create_server(address, family=family)
    except OSError as error:
        raise UnpatchError(f"cannot listen on {host} port {port}: {error.strerror}") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
