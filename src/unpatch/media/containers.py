"""Which files are videos, and whether one is as long as its header says."""

import os
import re
from pathlib import Path

from unpatch.media.addresses import is_url
from unpatch.media.decoding import starts_like_a_picture
from unpatch.media.piped import Piped

VIDEO_SUFFIXES = frozenset(
    {".264", ".265", ".3g2", ".3gp", ".asf", ".avi", ".dav", ".divx", ".dv", ".f4v", ".flv", ".h264", ".h265", ".hevc"}
    | {".ivf", ".m1v", ".m2t", ".m2ts", ".m2v", ".m4v", ".mjpeg", ".mjpg", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg"}
    | {".mxf", ".nut", ".obu", ".ogm", ".ogv", ".qt", ".rm", ".rmvb", ".vob", ".webm", ".wmv", ".wtv", ".y4m"}
)
ALSO_TYPESCRIPT = {".ts", ".mts"}
_VIDEO_STARTS = re.compile(
    rb"....ftyp(?!M4[ABP])"  # MP4 and its kin, but for sound
    rb"|\x1a\x45\xdf\xa3"  # Matroska
    rb"|RIFF....AVI "
    rb"|FLV\x01"
    rb"|\0\0\x01[\xb3\xba]"  # MPEG
    rb"|(....)?G.{187}(....)?G.{187}(....)?G",  # a transport stream
    re.DOTALL,
)
_MATROSKA_SEGMENT = b"\x18\x53\x80\x67"
_SNIFFED = 512  # bytes


def first_bytes(path: Path | str) -> bytes:
    """None of a pipe or a device, or of a file that cannot be read."""
    try:
        if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises where permission is lacking)
            return b""
        with Path(path).open("rb") as file:
            return file.read(_SNIFFED)
    except OSError:
        return b""


def starts_like_a_video(start: bytes) -> bool:
    return b"\0" in start and _VIDEO_STARTS.match(start) is not None and not starts_like_a_picture(start)


def is_video(source: Path | str) -> bool:
    """By its name or, where that is silent or wrong, by its first bytes."""
    if isinstance(source, Piped):
        return False
    suffix = Path(source).suffix.lower()
    if is_url(source) or suffix in VIDEO_SUFFIXES:
        return True
    if suffix in {".heic", ".heif", ".hif", ".avif", ".cr3"}:  # Pictures that start as an MP4 does.
        return False
    return suffix in ALSO_TYPESCRIPT or starts_like_a_video(first_bytes(source))


def promised_bytes(path: Path | str) -> int:
    """The size that an AVI or Matroska header states, and otherwise 0. One that was written live states none."""
    start = first_bytes(path)
    if start.startswith(b"RIFF"):
        size = int.from_bytes(start[4:8], "little")
        return 0 if size == 0xFFFFFFFF else size + 8
    if not start.startswith(b"\x1a\x45\xdf\xa3") or _MATROSKA_SEGMENT not in start[:-12]:
        return 0
    position = start.index(_MATROSKA_SEGMENT) + len(_MATROSKA_SEGMENT)
    length = 9 - start[position].bit_length()  # Its leading zeros give a number's length, and all ones mean unknown.
    unknown = (1 << 7 * length) - 1
    size = int.from_bytes(start[position : position + length]) & unknown
    return 0 if size == unknown else position + length + size
