"""A camera, a webhook and an MQTT broker for the tests, on loopback. Each can go down and come back."""

import json
import socket
import threading
import time
from contextlib import suppress

import numpy as np
from samples import encoded


class Peer:
    def __init__(self):
        self.up = True
        self.received = []
        self._server = socket.create_server(("127.0.0.1", 0))
        self.host = f"127.0.0.1:{self._server.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        while True:
            threading.Thread(target=self._answer, args=[self._server.accept()[0]], daemon=True).start()

    def _answer(self, connection):
        with connection, connection.makefile("rwb", 0) as channel, suppress(OSError, IndexError):
            if self.up:
                self.talk(channel, connection)


def _headers(channel):
    return b"".join(iter(lambda: channel.readline() or b"\r\n", b"\r\n")).decode()


class FakeCamera(Peer):
    """Shows `picture` as MJPEG, with a little noise unless it is `frozen`."""

    def __init__(self, picture):
        super().__init__()
        self.picture = picture
        self.frozen = False
        self.url = f"http://user:s3cret@{self.host}/s3cret"

    def talk(self, channel, connection):
        _headers(channel)
        connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Type: multipart/x-mixed-replace; boundary=x\r\n\r\n")
        rng = np.random.default_rng()
        while self.up:
            noise = 0 if self.frozen else rng.integers(-2, 3, self.picture.shape)
            jpeg = encoded((self.picture.astype(int) + noise).clip(0, 255).astype(np.uint8), "JPEG", quality=92)
            connection.sendall(
                b"--x\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n" % (len(jpeg), jpeg)
            )
            time.sleep(0.05)


class FakeWebhook(Peer):
    status = 200

    def talk(self, channel, connection):
        self.headers = _headers(channel)
        body = connection.recv(int(self.headers.split("Content-Length: ")[1].split()[0]), socket.MSG_WAITALL)
        if (status := self.status) == 200:
            self.received.append(json.loads(body))
        connection.sendall(b"HTTP/1.1 %d X\r\nContent-Length: 0\r\n\r\n" % status)


class FakeBroker(Peer):
    """Knows CONNECT, and PUBLISH at QoS 1. It records each topic and payload."""

    def talk(self, channel, connection):
        while True:
            kind, length, shift = channel.read(1)[0] >> 4, 0, 0
            while (byte := channel.read(1)[0]) > 127:
                length, shift = length | (byte & 127) << shift, shift + 7
            body = connection.recv(length | byte << shift, socket.MSG_WAITALL) if length or byte else b""
            if not self.up:
                return
            if kind == 1:
                self.login = body
                connection.sendall(b"\x20\2\0\0")
            elif kind == 3:
                end = 2 + int.from_bytes(body[:2])
                self.received.append((body[2:end].decode(), body[end + 2 :].decode()))
                connection.sendall(b"\x40\2" + body[end : end + 2])
