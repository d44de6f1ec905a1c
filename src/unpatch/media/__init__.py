"""Finding, reading and writing pictures and video."""

from unpatch.media.boxes import Box
from unpatch.media.discovery import PICTURE_SUFFIXES, FileSearch, list_pictures
from unpatch.media.limits import Limits
from unpatch.media.output_names import OutputNames
from unpatch.media.pages import Picture
from unpatch.media.pictures import PictureSource, read_frames, read_picture, read_rgba, resize, resize_short_side
from unpatch.media.saving import write_png

__all__ = [
    "PICTURE_SUFFIXES",
    "Box",
    "FileSearch",
    "Limits",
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
