"""Finding, reading and writing pictures."""

from unpatch.media.discovery import PICTURE_SUFFIXES, FileSearch, list_pictures
from unpatch.media.output_names import OutputNames
from unpatch.media.pictures import (
    MAX_PIXELS,
    Picture,
    PictureSource,
    read_frames,
    read_picture,
    read_rgba,
    resize,
    resize_short_side,
)
from unpatch.media.saving import write_png

__all__ = [
    "MAX_PIXELS",
    "PICTURE_SUFFIXES",
    "FileSearch",
    "OutputNames",
    "Picture",
    "PictureSource",
    "list_pictures",
    "read_frames",
    "read_picture",
    "read_rgba",
    "resize",
    "resize_short_side",
    "write_png",
]
