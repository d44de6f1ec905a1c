"""What the watcher says. See docs/formats.md."""

import time
import uuid
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

FORMAT_VERSION = 1

type Alert = dict[str, Any]
type Receiver = Callable[[Alert], object]
"""Called with each alert in order, on a thread of its own. If it raises, it gets the same alert again later."""


class Episode:
    """Something at one camera that starts and ends: a patch in view, or a fault."""

    def __init__(self, kind: str, camera: str, since: float) -> None:
        """`since` is by `time.monotonic`."""
        self.kind = kind
        self.camera = camera
        self.started = _wall_clock(since)
        self.id = f"{self.started:%Y%m%dT%H%M%SZ}-{uuid.uuid4().hex[:12]}"

    def start(self, **details: object) -> Alert:
        return self._alert("start", details)

    def end(self, at: float, **details: object) -> Alert:
        return self._alert("end", {"end": _shown(_wall_clock(at)), **details})

    def _alert(self, state: str, details: dict[str, object]) -> Alert:
        return {
            "format_version": FORMAT_VERSION,
            "id": self.id,
            "camera": self.camera,
            "type": self.kind,
            "state": state,
            "time": _shown(datetime.now(UTC)),
            "start": _shown(self.started),
            **details,
        }


def _wall_clock(moment: float) -> datetime:
    return datetime.fromtimestamp(time.time() - (time.monotonic() - moment), UTC)


def _shown(moment: datetime) -> str:
    return moment.isoformat(timespec="milliseconds")
