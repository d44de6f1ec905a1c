"""The TOML file of named cameras. See docs/deployment.md."""

import os
import re
import tomllib
from collections.abc import Collection
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any
from urllib.parse import quote

from unpatch.errors import UnpatchError, naming_the_cause
from unpatch.media.addresses import as_stream, is_url, with_streams_named
from unpatch.storage.tables import read_text
from unpatch.watching.cameras import Camera

FORMAT_VERSION = 1
_VARIABLE = re.compile(r"\$?\{([A-Za-z_]\w*)\}")
_PER_CAMERA = [field.name for field in fields(Camera) if field.name != "name"]
_SHARED = ("rate", "frozen_after")


@dataclass(frozen=True, repr=False)
class Config:
    """The `cameras`, and the addresses of a `webhook` and of an `mqtt` broker."""

    cameras: list[Camera]
    webhook: str | None = None
    mqtt: str | None = None


def read_config(path: str | os.PathLike[str]) -> Config:
    """Reads a TOML file of cameras. In its addresses, `${NAME}` stands for that environment variable.

    Args:
        path: the file.

    Returns:
        Its cameras and receivers.

    Raises:
        UnpatchError: if it is malformed, or a variable is not set.
    """
    with naming_the_cause(path):
        table = _read_toml(Path(path))
        if table.get("format_version", FORMAT_VERSION) != FORMAT_VERSION:
            raise UnpatchError(f"this unpatch reads the format {FORMAT_VERSION}, not {table['format_version']!r}")
        _require_known(table, ["cameras", "webhook", "mqtt", *_SHARED, "format_version"])
        if not (isinstance(table.get("cameras"), dict) and table["cameras"]):
            raise UnpatchError("it names no camera; give each a table, such as [cameras.lobby], with a url")
        shared = {key: table[key] for key in _SHARED if key in table}
        cameras = [_camera(name, settings, shared) for name, settings in table["cameras"].items()]
        return Config(cameras, **{key: _address(table, key) for key in ("webhook", "mqtt") if key in table})


def config_for(sources: list[str]) -> Config:
    """From stream URLs, or from the name of one TOML file."""
    if all(map(is_url, sources)):
        streams = map(as_stream, with_streams_named(dict.fromkeys(sources)))
        return Config([Camera(f"{stream}", stream) for stream in streams])
    if len(sources) > 1 or not sources[0].lower().endswith(".toml"):
        raise UnpatchError("give stream URLs, or one file whose name ends in .toml; `unpatch scan` reads video files")
    return read_config(sources[0])


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise UnpatchError(f"it is not valid TOML: {error}") from None  # The error itself holds the file's text.


def _camera(name: str, settings: object, shared: dict[str, Any]) -> Camera:
    with naming_the_cause(f"camera {name}"):
        if not isinstance(settings, dict):
            raise UnpatchError("it must be a table, with a url")
        _require_known(settings, _PER_CAMERA)
        given: dict[str, Any] = {**shared, **settings, "url": _address(settings, "url")}
        return Camera(name, **given)


def _require_known(table: dict[str, Any], known: Collection[str]) -> None:
    for key in table:
        if key not in known:
            raise UnpatchError(f"{key!r} is no setting here; choose from {', '.join(known)}")


def _address(table: dict[str, Any], key: str) -> str:
    text = table.get(key)
    if not isinstance(text, str):
        raise UnpatchError(f"{key} must be given, as an address in quotes")

    def value(variable: re.Match[str]) -> str:
        if not os.environ.get(variable[1]):
            raise UnpatchError(f"the environment variable {variable[1]} is not set")
        before = text[: variable.start()]
        after = text[variable.end() :]
        is_login = "://" in before and "@" in after
        # A password may hold any character, and within an address most of them mean something.
        safe = ":" if before.endswith("://") else ""
        return quote(os.environ[variable[1]], safe) if is_login or "?" in before else os.environ[variable[1]]

    return _VARIABLE.sub(value, text)
