"""A webhook and MQTT. Their addresses may hold secrets, and are shown as cameras' are."""

import base64
import http.client
import json
import threading
from collections.abc import Collection
from contextlib import closing
from typing import Any
from urllib.parse import SplitResult, quote, unquote, urlsplit

from unpatch.errors import UnpatchError, needs_extra
from unpatch.media.addresses import as_stream, is_url
from unpatch.watching.alerts import Alert

TIMEOUT = 5.0  # seconds
_MQTT_PORTS = {"mqtt": 1883, "mqtts": 8883}
_KEEPALIVE = 15  # seconds
_LONGEST_RECONNECT = 4  # seconds


class Webhook:
    """Posts each alert as JSON. Any answer but 2xx is a failure.

    Args:
        url: a user and password in it go as basic auth.

    Raises:
        UnpatchError: if the address is malformed.
    """

    def __init__(self, url: str) -> None:
        self._name, self._url = _parsed(url, "the webhook", ("http", "https"))
        self._headers = {"Content-Type": "application/json"}
        if self._url.username is not None:
            login = f"{unquote(self._url.username)}:{unquote(self._url.password or '')}"
            self._headers["Authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"

    def __str__(self) -> str:
        return self._name

    def __call__(self, alert: Alert) -> None:
        """Raises unless the alert was accepted."""
        url = self._url
        connect = http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
        target = quote((url.path or "/") + (f"?{url.query}" if url.query else ""), safe="%/?:@!$&'()*+,;=")
        with closing(connect(url.hostname or "", url.port, timeout=TIMEOUT)) as connection:
            connection.request("POST", target, json.dumps(alert), self._headers)
            status = connection.getresponse().status
        if not 200 <= status < 300:
            raise UnpatchError(f"it answered {status}")


class Mqtt:
    """Publishes each alert to PREFIX/events, at QoS 1. PREFIX/available says "online" or "offline".

    Args:
        url: `mqtt://USER:PASSWORD@HOST:PORT/PREFIX`, or `mqtts://` for TLS. The prefix is `unpatch` if left out.

    Raises:
        UnpatchError: if the address is malformed.
    """

    def __init__(self, url: str) -> None:
        with needs_extra("video"):
            from paho.mqtt import client, enums

        self._name, parts = _parsed(url, "the broker", _MQTT_PORTS)
        self._prefix = unquote(parts.path).strip("/") or "unpatch"
        if parts.fragment or any(wildcard in self._prefix for wildcard in "+#"):
            raise UnpatchError("the broker's topic must hold no + or #")
        self._fault = "there is no connection"
        self._connected = threading.Event()
        self._client = client.Client(enums.CallbackAPIVersion.VERSION2)
        if parts.username is not None:
            self._client.username_pw_set(unquote(parts.username), parts.password and unquote(parts.password))
        if parts.scheme == "mqtts":
            self._client.tls_set()
        self._client.will_set(f"{self._prefix}/available", "offline", qos=1, retain=True)
        self._client.reconnect_delay_set(1, _LONGEST_RECONNECT)
        self._client.on_connect = self._on_connect
        self._client.on_disconnect = lambda *_: self._connected.clear()
        self._client.connect_async(parts.hostname or "", parts.port or _MQTT_PORTS[parts.scheme], _KEEPALIVE)
        self._client.loop_start()

    def __str__(self) -> str:
        return self._name

    def __call__(self, alert: Alert) -> None:
        """Raises unless the broker confirmed the alert."""
        if not self._connected.wait(TIMEOUT):
            raise UnpatchError(self._fault)
        message = self._client.publish(f"{self._prefix}/events", json.dumps(alert), qos=1)
        message.wait_for_publish(TIMEOUT)
        if not message.is_published():
            raise UnpatchError("it did not confirm a message")

    def close(self) -> None:
        """Says "offline", and disconnects."""
        if self._connected.is_set():
            self._client.publish(f"{self._prefix}/available", "offline", qos=1, retain=True)
        self._client.disconnect()
        self._client.loop_stop()

    def _on_connect(self, client: Any, _user: Any, _flags: Any, reason: Any, _properties: Any) -> None:
        if reason.is_failure:
            self._fault = f"it refused the connection ({reason})"
            return
        self._fault = "there is no connection"
        client.publish(f"{self._prefix}/available", "online", qos=1, retain=True)
        self._connected.set()


def _parsed(url: str, what: str, schemes: Collection[str]) -> tuple[str, SplitResult]:
    """Its name, which is safe to show, and its parts."""
    if not is_url(url) or as_stream(url).scheme not in schemes:
        raise UnpatchError(f"{what}'s address must start with {' or '.join(f'{scheme}://' for scheme in schemes)}")
    stream = as_stream(url)
    try:
        parts = urlsplit(stream.address)
        if parts.hostname and parts.port != 0:
            return f"{what} {stream}", parts
    except ValueError:  # Its message may quote a password.
        pass
    raise UnpatchError(f"{what}'s address has no valid host and port")
