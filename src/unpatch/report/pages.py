"""Self-contained HTML pages: no script, and nothing to fetch."""

import base64
from pathlib import Path
from typing import Any

import cv2
import jinja2

from unpatch.media import Picture
from unpatch.storage.writing import write_bytes


def write_page(path: Path, template: str, **values: Any) -> None:
    loader = jinja2.PackageLoader("unpatch.report")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    write_bytes(path, environment.get_template(template).render(values).encode(errors="backslashreplace"))


def data_url(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def picture_url(picture: Picture) -> str:
    encoded = cv2.imencode(".jpg", cv2.cvtColor(picture, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, 88])[1]
    return data_url(encoded.tobytes(), "jpeg")
