"""Reads video files and streams, on PyAV."""

import ssl
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path
from time import monotonic
from typing import Any

from unpatch.errors import DamagedFileError, UnpatchError, UnsupportedFileError, naming_the_cause, needs_extra
from unpatch.media.addresses import PROTOCOLS, as_stream, is_url, shown_name
from unpatch.media.containers import promised_bytes
from unpatch.media.limits import DEFAULT_LIMITS, Limits
from unpatch.media.pages import Picture
from unpatch.media.pictures import require_a_file
from unpatch.media.video_frames import SIDEWAYS, orientation_of, picture_of
from unpatch.parallel import usable_cores

STREAM_TIMEOUT = 15  # seconds of silence after which a stream counts as dropped
USUAL_RATE = 25  # frames a second, where a video states none
_FASTEST_RATE = 1000  # A higher one is a clock's, which FFmpeg gives when it cannot tell.
WITHOUT_TIMESTAMPS = {"mpjpeg", "mjpeg", "jpeg_pipe"}
_END_TOLERANCE = 0.25  # seconds by which a header's duration may be too long

# Every stream is given the options for TLS, since it may be redirected there.
warnings.filterwarnings("ignore", "The demuxer did not use these options", module=__name__)


@dataclass(frozen=True)
class VideoFrame:
    picture: Picture
    stream: int
    """Its stream's index in the container."""
    track: int | None
    """Which picture track, from 0, if there are several."""
    number: int | None = None
    """Within its track. Cover art has neither number nor time."""
    time: float | None = None
    """Seconds from the track's first frame."""
    duration: float | None = None
    stamp: Fraction = Fraction(0)
    """Seconds by the container's clock, which the sound shares."""
    sideways: bool = False
    """Whether turning it upright swapped its sides."""

    @property
    def place(self) -> dict[str, Any]:
        """Where it is in the video, as a finding has it."""
        return {"track": self.track, "frame": self.number, "time": self.time, "duration": self.duration}


def read_video(source: str | Path, limits: Limits = DEFAULT_LIMITS) -> Iterator[VideoFrame]:
    """Every frame of every picture track, upright. Damage is an error, which comes after all that can be read."""
    with opened_video(source) as container:
        yield from decode_video(container, source, limits)


def import_av() -> Any:
    with needs_extra("video"):
        import av
    return av


@contextmanager
def opened_video(
    source: str | Path, timeout: float | None = None, options: Mapping[str, str] | None = None
) -> Iterator[Any]:
    """`timeout` and FFmpeg's `options` are for a stream."""
    av = import_av()
    with naming_the_cause(shown_name(source)):
        try:
            with naming_the_cause():
                container = _open_stream(source, timeout, options or {}) if is_url(source) else _open_file(Path(source))
        except av.FFmpegError as error:
            failure = explained(error, "the video cannot be read")
        else:
            with container:
                if not container.streams.video:
                    raise UnsupportedFileError("it holds no video")
                yield container
            return
        raise failure  # Outside the handler: FFmpeg's error holds the whole address, and must not be chained.


def _open_file(path: Path) -> Any:
    require_a_file(path)
    return import_av().open(f"file:{path}")  # The prefix keeps a file named "concat:a.mp4" from being a protocol.


def _open_stream(url: str | Path, timeout: float | None, given: Mapping[str, str]) -> Any:
    stream = as_stream(url)
    if stream.scheme not in PROTOCOLS:
        raise UnsupportedFileError(f"this protocol is not read; choose from {', '.join(PROTOCOLS)}")
    with needs_extra("video"):
        import certifi
    # The FFmpeg in PyAV's wheels does not know where this system keeps its authorities.
    options = {**given, "tls_verify": "1", "ca_file": ssl.get_default_verify_paths().cafile or certifi.where()}
    address = stream.address
    if stream.scheme == "rtspt":
        address = address.replace("rtspt", "rtsp", 1)
        options["rtsp_transport"] = "tcp"
    return import_av().open(address, container_options=options, timeout=timeout or STREAM_TIMEOUT)


def explained(error: Any, what: str) -> UnpatchError:
    kind = UnpatchError if isinstance(error, OSError) else DamagedFileError
    return kind(f"{what} ({error.strerror})")


def is_cover_art(stream: Any) -> bool:
    return bool(stream.disposition & import_av().stream.Disposition.attached_pic)


def rate_of(stream: Any) -> Fraction:
    rate = stream.guessed_rate
    return Fraction(rate.numerator, rate.denominator) if rate and rate <= _FASTEST_RATE else Fraction(USUAL_RATE)


def seconds_of(ticks: int, time_base: Any) -> Fraction:
    return Fraction(ticks * time_base.numerator, time_base.denominator)


def decode_video(
    container: Any, source: str | Path, limits: Limits, on_sound: Callable[[Any], None] | None = None
) -> Iterator[VideoFrame]:
    """The frames as they lie in the container. `on_sound` gets each packet of sound."""
    av = import_av()
    streams = container.streams.video
    live = is_url(source)
    tracks = {
        stream.index: _Track(stream, number if len(streams) > 1 else None, live, limits)
        for number, stream in enumerate(streams)
    }
    reached = 0.0
    failure = None
    try:
        for packet in container.demux():
            if packet.pts is not None and packet.time_base:
                reached = max(reached, float(seconds_of(packet.pts + (packet.duration or 0), packet.time_base)))
            if packet.stream.index in tracks:
                yield from tracks[packet.stream.index].decode(packet)
            elif on_sound and packet.size and packet.stream.type == "audio":
                on_sound(packet)
    except av.FFmpegError as error:
        frames = sum(track.frames for track in tracks.values())
        failure = explained(error, f"the video is damaged or the stream dropped after {frames} frames")
    for track in tracks.values():
        yield from track.finish()
    if failure:
        raise failure
    if _is_cut_short(container, source, reached):
        raise DamagedFileError(f"the video is cut short: it ends at {reached:.1f} s, and its header promises more")
    for track in tracks.values():
        track.require_whole()


def _is_cut_short(container: Any, source: str | Path, reached: float) -> bool:
    """FFmpeg takes the end of a truncated file for the end of the video."""
    if not is_url(source):
        entries = [stream.index_entries[-1] for stream in container.streams.video if len(stream.index_entries)]
        promised = max([promised_bytes(source), *(entry.pos + entry.size for entry in entries)])
        if promised > Path(source).stat().st_size:
            return True
    av = import_av()
    flags = av.format.Flags
    if container.format.name == "avi" or container.format.flags & (flags.ts_discont.value | flags.no_timestamps.value):
        return False  # Their duration is a guess.
    last_frame = max(1 / rate_of(stream) for stream in container.streams.video)
    return 0 < reached < (container.duration or 0) / av.time_base - max(_END_TOLERANCE, 1.5 * last_frame)


class _Track:
    """Decodes one picture track, and gives its frames times that never run backwards."""

    def __init__(self, stream: Any, number: int | None, live: bool, limits: Limits) -> None:
        self.stream = stream
        self.number = number
        self.live = live
        self.limits = limits
        self.frames = 0
        self._damaged_at: int | None = None
        self._converter = import_av().video.reformatter.VideoReformatter()
        self._by_arrival = live and stream.container.format.name in WITHOUT_TIMESTAMPS
        self._usual_duration = 1 / rate_of(stream)
        self._first_stamp: Fraction | None = None
        self._clock_offset = Fraction(0)
        self._latest: VideoFrame | None = None
        if stream.codec_context:
            limits.check_size(stream.codec_context.width or 1, stream.codec_context.height or 1)
            stream.codec_context.thread_count = usable_cores()

    def decode(self, packet: Any) -> Iterator[VideoFrame]:
        """A file's frame is given once the next is known, which says how long it is shown. A stream's cannot wait."""
        repeats_a_frame = not packet.size and packet.dts is not None  # A decoder would take it for the end.
        if repeats_a_frame or not self.stream.codec_context:
            return
        try:
            decoded = packet.decode()
        except import_av().FFmpegError:
            self._note_damage()
            return
        if packet.is_corrupt:
            self._note_damage()
        for frame in decoded:
            if frame.is_corrupt:
                self._note_damage()
            earlier = self._latest
            self._latest = self._shown(frame)
            self.frames += 1
            if self.live:
                yield self._latest
            elif earlier:
                yield replace(earlier, duration=float(self._latest.stamp - earlier.stamp))

    def finish(self) -> Iterator[VideoFrame]:
        if self._latest and not self.live:
            yield self._latest

    def require_whole(self) -> None:
        name = "the video" if self.number is None else f"track {self.number}"
        if not self.stream.codec_context:
            raise UnsupportedFileError(f"{name} is in a codec that cannot be read")
        if self._damaged_at is not None:
            raise DamagedFileError(f"{name} is damaged, first at frame {self._damaged_at}, so some of it was not seen")
        if not self.frames:
            raise DamagedFileError(f"{name} has no frames")

    def _note_damage(self) -> None:
        joining = self.live and not self.frames  # Until its first key frame, no stream can be decoded.
        if self._damaged_at is None and not joining:
            self._damaged_at = self.frames

    def _shown(self, frame: Any) -> VideoFrame:
        self.limits.check_size(frame.width, frame.height)
        sideways = orientation_of(frame) in SIDEWAYS
        shown = VideoFrame(picture_of(frame, self._converter), self.stream.index, self.number, sideways=sideways)
        if is_cover_art(self.stream):
            return shown
        stamp = self._stamp(frame)
        if self._first_stamp is None:
            self._first_stamp = stamp
        duration = seconds_of(frame.duration, self.stream.time_base) if frame.duration else self._usual_duration
        time = float(stamp - self._first_stamp)
        return replace(shown, number=self.frames, time=time, duration=float(duration), stamp=stamp)

    def _stamp(self, frame: Any) -> Fraction:
        following = self._latest.stamp + self._usual_duration if self._latest else Fraction(0)
        # AVI keeps only the order of decoding, so its other timestamps are guesses.
        ticks = frame.dts if self.stream.container.format.name == "avi" else frame.best_effort_timestamp
        if self._by_arrival:
            stated = Fraction(round(monotonic() * 1000), 1000)
        elif ticks is None:
            return following
        else:
            stated = seconds_of(ticks, self.stream.time_base)
        if self._latest is None and self._by_arrival:
            self._clock_offset = -stated
        if self._latest and stated + self._clock_offset < self._latest.stamp:  # The clock was reset.
            self._clock_offset = following - stated
        return stated + self._clock_offset
