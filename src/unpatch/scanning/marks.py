"""The marks that the review page exports, and the pictures that they are on. See docs/formats.md."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from unpatch.errors import UnpatchError, naming_the_cause
from unpatch.media import Box, Picture, read_frames
from unpatch.media.addresses import is_url, shown_name
from unpatch.media.containers import is_video
from unpatch.media.piped import STANDARD_INPUT
from unpatch.media.video import read_video

FORMAT_VERSION = 1
_KINDS = ("patch", "harmless")


@dataclass(frozen=True)
class Mark:
    source: Path
    track: int | None
    frame: int | None
    size: tuple[int, int]
    box: Box
    is_patch: bool


@dataclass(frozen=True)
class Marked:
    picture: Picture
    harmless: list[Box]
    patches: list[Box]


def read_marks(path: Path) -> list[Mark]:
    """A relative source is looked for from the current folder, and then from the file's own."""
    with naming_the_cause(path):
        try:
            document = json.loads(path.read_bytes())
        except OSError as error:
            raise UnpatchError(error.strerror) from error
        except (ValueError, RecursionError) as error:
            raise UnpatchError(f"it is not valid JSON ({error})") from error
        if not (isinstance(document, dict) and isinstance(document.get("marks"), list)):
            raise UnpatchError("it holds no list of marks; export one from the page that `scan --report` writes")
        if (version := document.get("format_version")) != FORMAT_VERSION:
            raise UnpatchError(f"this unpatch reads marks of the format {FORMAT_VERSION}, not {version!r}")
        marks = []
        for number, entry in enumerate(document["marks"], 1):
            with naming_the_cause(f"mark {number}"):
                marks.append(_mark(entry, path.parent))
        return marks


def marked_pictures(marks: list[Mark]) -> Iterator[Marked]:
    """Each picture or frame that has marks. A video is read once."""
    by_source: dict[Path, dict[tuple[int | None, int | None], list[Mark]]] = defaultdict(lambda: defaultdict(list))
    for mark in marks:
        by_source[mark.source][mark.track, mark.frame].append(mark)
    for source, wanted in by_source.items():
        for place, picture in _frames(source):
            if here := wanted.pop(place, None):
                if any(mark.size != picture.shape[1::-1] for mark in here):
                    raise UnpatchError(f"{source} has another size than when it was marked")
                harmless = [mark.box for mark in here if not mark.is_patch]
                yield Marked(picture, harmless, [mark.box for mark in here if mark.is_patch])
            if not wanted:
                break
        else:
            raise UnpatchError(f"{source} lacks a frame that was marked")


def _frames(source: Path) -> Iterator[tuple[tuple[int | None, int | None], Picture]]:
    if is_video(source):
        return (((frame.track, frame.number), frame.picture) for frame in read_video(source))
    return (((None, number), picture) for number, picture in read_frames(source))


def _mark(entry: Any, folder: Path) -> Mark:
    try:
        kind = entry["mark"].strip().lower()
        left, top, right, bottom = map(int, entry["box"])
        width = int(entry["width"])
        height = int(entry["height"])
        track, frame = (None if entry.get(key) is None else int(entry[key]) for key in ("track", "frame"))
        source = _found(entry["source"], folder)
    except UnpatchError:
        raise
    except KeyError as error:
        raise UnpatchError(f"it lacks {error}") from error
    except (AttributeError, OverflowError, TypeError, ValueError) as error:
        raise UnpatchError(f"it is malformed ({error})") from error
    if kind not in _KINDS:
        raise UnpatchError(f"it says {entry['mark']!r}, and must say {' or '.join(_KINDS)}")
    if not (0 <= left < right <= width and 0 <= top < bottom <= height):
        raise UnpatchError("its box does not lie within its picture")
    return Mark(source, track, frame, (width, height), Box(left, top, right, bottom), kind == "patch")


def _found(source: str, folder: Path) -> Path:
    if is_url(source) or source == STANDARD_INPUT:
        raise UnpatchError(f"{shown_name(source)} cannot be read again; scan saved pictures, such as the snapshots")
    for path in (Path(source), folder / source):
        if path.exists():
            return path
    raise UnpatchError(f"{source} is not there; run this in the folder where the scan ran")
