"""Self-contained HTML pages, with nothing to fetch."""

import base64
import hashlib
from pathlib import Path
from typing import Any

import jinja2

from unpatch.media import Picture
from unpatch.media.saving import encode_jpeg
from unpatch.storage.writing import replacing

_TEMPLATES = Path(__file__).with_name("templates")


def write_page(path: Path, template: str, script: str | None = None, **values: Any) -> None:
    """Piece by piece, so that a large page is never in memory. The file `script` is the only one that it may run."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(data_url=data_url, picture_url=picture_url)
    code = (_TEMPLATES / script).read_text("utf-8") if script else ""
    digest = base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()
    pieces = environment.get_template(template).generate(values, script=code, script_hash=digest)
    with replacing(path) as partial, partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        file.writelines(pieces)


def data_url(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def picture_url(picture: Picture) -> str:
    return data_url(encode_jpeg(picture, 88), "jpeg")
