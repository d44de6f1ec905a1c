"""Reads a camera for a caller who wants only some of its frames, and wants them at once."""

from collections.abc import Generator
from dataclasses import dataclass
from time import monotonic
from typing import Any

from unpatch.errors import UnsupportedFileError
from unpatch.media.limits import Limits
from unpatch.media.pages import Picture
from unpatch.media.video import WITHOUT_TIMESTAMPS, explained, import_av, opened_video
from unpatch.media.video_frames import picture_of

# Over UDP a busy machine loses packets. And FFmpeg would study a stream for five seconds before giving a frame.
_OPTIONS = {"rtsp_flags": "prefer_tcp", "analyzeduration": "200000", "fpsprobesize": "0"}


@dataclass(frozen=True)
class LiveFrame:
    decoded: Any
    converter: Any
    arrival: float
    """By `time.monotonic`."""
    stamp: float | None
    """Seconds by the camera's clock, if it tells."""

    def picture(self) -> Picture:
        return picture_of(self.decoded, self.converter)


def read_live(stream: str, limits: Limits, timeout: float) -> Generator[LiveFrame]:
    """The frames of its largest picture track. It goes on past damage, but not past `timeout` seconds of silence."""
    av = import_av()
    with opened_video(stream, timeout, _OPTIONS) as container:
        tracks = [track for track in container.streams.video if track.codec_context]
        if not tracks:
            raise UnsupportedFileError("it is in a codec that cannot be read")
        track = max(tracks, key=lambda each: each.codec_context.width * each.codec_context.height)
        track.codec_context.thread_count = 1  # Each more would hold a frame back.
        converter = av.video.reformatter.VideoReformatter()
        has_clock = container.format.name not in WITHOUT_TIMESTAMPS
        try:
            for packet in container.demux(track):
                for frame in _decoded(packet):
                    limits.check_size(frame.width, frame.height)
                    yield LiveFrame(frame, converter, monotonic(), frame.time if has_clock else None)
            return
        except av.FFmpegError as error:
            failure = explained(error, "the stream dropped")
        raise failure  # Outside the handler: FFmpeg's error holds the whole address.


def _decoded(packet: Any) -> list[Any]:
    try:
        return packet.decode()
    except import_av().FFmpegError:
        return []
