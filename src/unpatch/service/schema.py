"""What OpenAPI says of the requests and answers."""

from typing import Annotated, Any

from pydantic import BaseModel, Field

from unpatch.service.refusals import MEANINGS


class Region(BaseModel):
    box: Annotated[list[int], Field(min_length=4, max_length=4, description="Left, top, right and bottom, in pixels")]
    score: float


class Record(BaseModel):
    source: Annotated[str, Field(description="The form's file name, or - for a raw body")]
    frame: Annotated[int | None, Field(description="Of an animation, the most suspect frame")] = None
    patched: bool
    score: Annotated[float, Field(ge=0, le=1, description="Higher is more suspect. It is not a probability")]
    width: int
    height: int
    regions: list[Region]
    unverified: Annotated[int, Field(description="How many regions were flagged without the verifier's check")] = 0


class Refusal(BaseModel):
    error: str


_BYTES = {"type": "string", "format": "binary"}
_FORM = {"type": "object", "properties": {"file": _BYTES}, "required": ["file"]}
_CLEANING_HEADERS = {
    "Unpatch-Patched": ("boolean", "Whether a patch was found"),
    "Unpatch-Score": ("number", "The score, as /scan gives it"),
    "Unpatch-Filled": ("integer", "How many regions were filled"),
    "Unpatch-Denoised": ("boolean", "Whether noise was reduced"),
}

PICTURE_BODY = {
    "requestBody": {
        "required": True,
        "content": {"application/octet-stream": {"schema": _BYTES}, "multipart/form-data": {"schema": _FORM}},
    }
}
REFUSALS: dict[int | str, dict[str, Any]] = {
    status: {"description": meaning, "content": {"application/json": {"schema": Refusal.model_json_schema()}}}
    for status, meaning in MEANINGS.items()
}
CLEANED = {
    "description": "The picture. An animation that needs a change comes as a ZIP archive of its frames",
    "content": {"image/*": {"schema": _BYTES}, "application/zip": {"schema": _BYTES}},
    "headers": {
        name: {"description": meaning, "schema": {"type": kind}} for name, (kind, meaning) in _CLEANING_HEADERS.items()
    },
}
