"""Video files and streams, on PyAV."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from unpatch.errors import UnpatchError, needs_extra
from unpatch.media.pictures import MAX_PIXELS, Picture, check_size
from unpatch.storage.writing import replacing

VIDEO_SUFFIXES = frozenset(
    {".3gp", ".avi", ".flv", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".webm", ".wmv"}
)
_NAMED_ONLY = frozenset({".h264", ".ts"})  # In a folder, a .ts file is more often TypeScript.
STREAM_TIMEOUT = 15  # seconds of silence after which a stream counts as dropped
_TURNS = {90: cv2.ROTATE_90_COUNTERCLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_CLOCKWISE}


@dataclass(frozen=True)
class VideoFrame:
    number: int
    time: float
    """Seconds from the first frame, by the video's own timestamps."""
    picture: Picture


def is_url(source: object) -> bool:
    return (
        isinstance(source, str)
        and re.match(r"(https?|rtsps?|rtmps?|srt|tcp|udp)://", source, re.IGNORECASE) is not None
    )


def is_video(source: str | Path) -> bool:
    return is_url(source) or Path(source).suffix.lower() in VIDEO_SUFFIXES | _NAMED_ONLY


def shown_name(source: str | Path) -> str:
    """A camera's password stays out of results and reports."""
    return re.sub(r"(?<=://)[^/]*@", "", str(source)) if is_url(source) else str(source)


def read_video(source: str | Path, max_pixels: int = MAX_PIXELS) -> Iterator[VideoFrame]:
    """Every frame, upright. If the video is damaged or cut short, the frames before the fault come first."""
    with _opened(source) as container:
        for frame, _ in _decode(container, max_pixels):
            yield frame


def rewrite_video(
    source: str | Path,
    out: Path,
    change: Callable[[Iterable[VideoFrame]], Iterable[Picture]],
    max_pixels: int = MAX_PIXELS,
) -> None:
    """Writes H.264 with each frame changed, at its own time, and the sound copied as it is.

    `change` gives a picture for each frame, in order. `out` is .mp4 or, for any sound, .mkv. If the source breaks off,
    the part before the fault is kept as NAME.incomplete.SUFFIX.
    """
    fault = None
    with _opened(source) as container, replacing(out, overwrite=False) as partial:
        with _av().open(
            f"file:{partial}", "w", {".mp4": "mp4", ".mkv": "matroska"}[out.suffix], {"fflags": "+bitexact"}
        ) as output:
            writer = _Writer(container, output)
            try:
                for picture in change(writer.noting(_decode(container, max_pixels, writer.sound.append))):
                    writer.write(picture)
            except (UnpatchError, KeyboardInterrupt) as error:
                fault = error
            writer.finish()
        if fault and writer.written:
            partial.replace(out.with_suffix(f".incomplete{out.suffix}"))
        if fault:
            raise fault


def output_suffix(source: str | Path) -> str:
    """Sound is copied, and only Matroska takes every kind."""
    return ".mp4" if not is_url(source) and Path(source).suffix.lower() in {".mp4", ".m4v"} else ".mkv"


class _Writer:
    def __init__(self, container: Any, output: Any) -> None:
        original, self.output, self.written = container.streams.video[0], output, 0
        # Without B-frames, each frame's duration is the gap to the next, which keeps a variable frame rate exact.
        self.video = output.add_stream(
            "libx264", original.guessed_rate or 25, {"crf": "18", "preset": "veryfast", "bf": "0"}
        )
        self.video.time_base = self.video.codec_context.time_base = original.time_base
        self.aspect = original.sample_aspect_ratio
        self.tracks = {track.index: output.add_stream_from_template(track) for track in container.streams.audio}
        self.sound: deque[Any] = deque()
        self._timings: deque[tuple[int, int, int]] = deque()
        self._durations: dict[int, int] = {}

    def noting(self, decoded: Iterable[tuple[VideoFrame, tuple[int, int, int]]]) -> Iterator[VideoFrame]:
        for frame, timing in decoded:
            self._timings.append(timing)
            yield frame

    def write(self, picture: Picture) -> None:
        stamp, self._durations[stamp], turn = self._timings.popleft()
        context = self.video.codec_context
        if not self.written:
            context.height, context.width = height, width = picture.shape[:2]
            context.pix_fmt = "yuv444p" if width % 2 or height % 2 else "yuv420p"
            context.colorspace, context.color_range = 1, 1  # BT.709, limited range: what the conversion below gives
            if self.aspect:
                context.sample_aspect_ratio = 1 / self.aspect if turn % 180 else self.aspect
        frame = _av().VideoFrame.from_ndarray(picture, "rgb24")
        frame = frame.reformat(
            context.width, context.height, context.pix_fmt, dst_colorspace="ITU709", dst_color_range="MPEG"
        )
        frame.pts, frame.time_base = stamp, context.time_base
        self._mux(self.video.encode(frame))
        self.written += 1

    def finish(self) -> None:
        if self.written:
            self._mux(self.video.encode())

    def _mux(self, packets: list[Any]) -> None:
        for packet in packets:
            packet.duration = self._durations.pop(packet.pts, 0)
            self.output.mux(packet)
        while self.sound:
            packet = self.sound.popleft()
            packet.stream = self.tracks[packet.stream.index]
            self.output.mux(packet)


def _av() -> Any:
    with needs_extra("video"):
        import av
    return av


@contextmanager
def _opened(source: str | Path) -> Iterator[Any]:
    av = _av()
    # The prefix keeps FFmpeg from reading a file named "concat:a.mp4" as a protocol.
    address, timeout = (source, STREAM_TIMEOUT) if is_url(source) else (f"file:{source}", None)
    try:
        with av.open(address, timeout=timeout) as container:
            if not container.streams.video:
                raise UnpatchError("it holds no video")
            yield container
    except (av.FFmpegError, UnpatchError) as error:
        cause = error if isinstance(error, UnpatchError) else f"the video cannot be read ({error.strerror})"
        raise UnpatchError(f"{shown_name(source)}: {cause}") from error


def _decode(
    container: Any, max_pixels: int, on_sound: Callable[[Any], None] | None = None
) -> Iterator[tuple[VideoFrame, tuple[int, int, int]]]:
    """Each frame with its timestamp and duration, in the stream's time base, and its rotation."""
    av, stream = _av(), container.streams.video[0]
    converter, usual = (
        av.video.reformatter.VideoReformatter(),
        round(1 / ((stream.guessed_rate or 25) * stream.time_base)),
    )
    number, first, stamp, reached = 0, None, None, 0.0
    try:
        for packet in container.demux(stream, *container.streams.audio):
            if packet.pts is not None:
                reached = max(reached, float((packet.pts + (packet.duration or 0)) * packet.time_base))
            if packet.stream is not stream:
                if on_sound and packet.size:
                    on_sound(packet)
                continue
            for frame in packet.decode():
                if frame.is_corrupt or packet.is_corrupt:
                    raise UnpatchError(f"the video is damaged at frame {number}")
                check_size(frame.width, frame.height, max_pixels)
                # Raw streams have no timestamps, and AVI's can come out of order.
                has_own = frame.pts is not None and (stamp is None or frame.pts > stamp)
                stamp = frame.pts if has_own else 0 if stamp is None else stamp + usual
                first, turn = stamp if first is None else first, round(frame.rotation) % 360
                picture = np.ascontiguousarray(converter.reformat(frame, format="rgb24").to_ndarray())
                picture = cv2.rotate(picture, _TURNS[turn]) if turn in _TURNS else picture
                time = float((stamp - first) * stream.time_base)
                yield VideoFrame(number, time, picture), (stamp, frame.duration or usual, turn)
                number += 1
    except av.FFmpegError as error:
        raise UnpatchError(
            f"the video is damaged or the stream dropped after {number} frames ({error.strerror})"
        ) from error
    if not number:
        raise UnpatchError("the video has no frames")
    # FFmpeg takes the end of a truncated file for the end of the video. Subtitles may outlast both picture and sound.
    promised = 0 if container.streams.subtitles else (container.duration or 0) / av.time_base
    if reached and reached < promised - 0.5:
        raise UnpatchError(f"the video is cut short: it ends at {reached:.1f} s of {promised:.1f} s")
