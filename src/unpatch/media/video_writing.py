"""Writes a video again, with its pictures changed and all else kept."""

from collections.abc import Callable, Iterable
from fractions import Fraction
from pathlib import Path
from typing import Any

from unpatch.errors import DiskFullError, UnpatchError, naming_the_cause
from unpatch.media.addresses import is_url
from unpatch.media.limits import Limits
from unpatch.media.output_names import fitted_name
from unpatch.media.video import VideoFrame, decode_video, import_av, is_cover_art, opened_video, rate_of
from unpatch.parallel import usable_cores
from unpatch.storage.writing import replacing

_FORMATS = {".mp4": "mp4", ".mkv": "matroska"}
_COPIED_SOUND = {
    "mp4": {"aac", "ac3", "alac", "eac3", "flac", "mp3", "opus"},
    "matroska": {"aac", "ac3", "alac", "dts", "eac3", "flac", "mp2", "mp3", "opus", "pcm_s16le", "pcm_s24le", "vorbis"},
}
_CONVERTED_SOUND = {"mp4": "aac", "matroska": "flac"}
_AAC_RATE = 48000
# Without B-frames, each frame's duration is the gap to the next, which keeps a variable frame rate exact.
_H264 = {"crf": "18", "preset": "veryfast", "bf": "0"}
_CLOCK = Fraction(1, 90_000)
_LEAST_GAP = 90  # ticks: Matroska counts milliseconds, and no two frames may share one
_BT709 = 1
_LIMITED_RANGE = 1


def output_suffix(source: str | Path) -> str:
    return ".mp4" if not is_url(source) and Path(source).suffix.lower() in {".mp4", ".m4v"} else ".mkv"


def rewrite_video(
    source: str | Path, out: Path, change: Callable[[Iterable[VideoFrame]], Iterable[VideoFrame]], limits: Limits
) -> list[str]:
    """Writes each picture track as H.264 with its frames changed, and gives notes on what became of the sound.

    If the source is damaged or breaks off, what could be read is kept as NAME.incomplete.SUFFIX.
    """
    av = import_av()
    fault = None
    with opened_video(source) as container, replacing(out, overwrite=False) as partial:
        try:
            with (
                naming_the_cause(),
                av.open(f"file:{partial}", "w", _FORMATS[out.suffix], {"fflags": "+bitexact"}) as output,
            ):
                writer = _Writer(container, output)
                try:
                    for frame in change(decode_video(container, source, limits, writer.sound.append)):
                        writer.write(frame)
                except (UnpatchError, KeyboardInterrupt) as error:
                    fault = error
                writer.finish()
        except av.FFmpegError as error:
            raise UnpatchError(f"the cleaned video cannot be written ({error.strerror})") from None
        if fault and writer.has_pictures and not isinstance(fault, DiskFullError):
            partial.replace(out.with_name(fitted_name(out.stem, f".incomplete{out.suffix}")))
        if fault:
            raise fault
    return writer.notes


class _Writer:
    def __init__(self, container: Any, output: Any) -> None:
        self.output = output
        self.sound: list[Any] = []
        """The source's packets that wait for the next frame."""
        self.notes: list[str] = []
        self._waiting: list[Any] = []
        readable = [stream for stream in container.streams.video if stream.codec_context]
        self._pictures = {stream.index: _PictureTrack(stream, output) for stream in readable}
        self._sounds = {}
        for number, stream in enumerate(container.streams.audio):
            if not stream.codec_context:
                self.notes.append(f"sound track {number} left out: its codec is unknown")
                continue
            self._sounds[stream.index] = track = _SoundTrack(stream, output)
            if track.converted:
                self.notes.append(f"sound track {number} converted to {_CONVERTED_SOUND[output.format.name].upper()}")

    @property
    def has_pictures(self) -> bool:
        return any(track.started for track in self._pictures.values())

    def write(self, frame: VideoFrame) -> None:
        self._waiting += self._pictures[frame.stream].encode(frame)
        self._take_sound()
        # The header goes out with the first packet, and needs every track's size.
        if all(track.started for track in self._pictures.values()):
            self._mux()

    def finish(self) -> None:
        if not self.has_pictures:
            return
        self._take_sound()
        self._waiting += [packet for track in self._pictures.values() for packet in track.flush()]
        self._waiting += [packet for track in self._sounds.values() for packet in track.flush()]
        self._mux()

    def _take_sound(self) -> None:
        for packet in self.sound:
            if packet.stream.index in self._sounds:
                self._waiting += self._sounds[packet.stream.index].encode(packet)
        self.sound.clear()

    def _mux(self) -> None:
        self.output.mux(self._waiting)
        self._waiting = []


class _PictureTrack:
    def __init__(self, original: Any, output: Any) -> None:
        self.is_cover = is_cover_art(original)
        self.aspect = original.sample_aspect_ratio
        self.rate = rate_of(original)
        self.options = {"qmax": "2"} if self.is_cover else _H264
        self.stream = output.add_stream("mjpeg" if self.is_cover else "libx264", self.rate, self.options)
        self.stream.time_base = _CLOCK
        self.stream.disposition = original.disposition
        self._encoder: Any = None
        self._last_ticks: int | None = None
        self._durations: dict[int, int] = {}

    @property
    def started(self) -> bool:
        return self._encoder is not None

    def encode(self, frame: VideoFrame) -> list[Any]:
        av = import_av()
        height, width = frame.picture.shape[:2]
        packets = []
        if not self.started:
            self._encoder = self._set_up(self.stream.codec_context, frame)
        elif (width, height) != (self._encoder.width, self._encoder.height):
            packets = self.flush()
            # A new encoder states its size within the stream, where decoders pick it up.
            self._encoder = self._set_up(av.CodecContext.create(self._encoder.name, "w"), frame)
        colours = {} if self.is_cover else {"dst_colorspace": "ITU709", "dst_color_range": "MPEG"}
        pixels = av.VideoFrame.from_ndarray(frame.picture, "rgb24")
        pixels = pixels.reformat(format=self._encoder.pix_fmt, threads=1, **colours)
        ticks = round(frame.stamp / _CLOCK)
        if self._last_ticks is not None:
            ticks = max(ticks, self._last_ticks + _LEAST_GAP)
        pixels.pts = self._last_ticks = ticks
        pixels.time_base = _CLOCK
        self._durations[ticks] = round((frame.duration or 0) / _CLOCK)
        return packets + self._addressed(self._encoder.encode(pixels))

    def flush(self) -> list[Any]:
        return self._addressed(self._encoder.encode()) if self.started else []

    def _set_up(self, encoder: Any, frame: VideoFrame) -> Any:
        encoder.height, encoder.width = frame.picture.shape[:2]
        encoder.time_base = _CLOCK
        encoder.framerate = self.rate
        encoder.options = dict(self.options)
        encoder.thread_count = usable_cores()
        if self.is_cover:
            encoder.pix_fmt = "yuvj444p"
            return encoder
        encoder.pix_fmt = "yuv444p" if encoder.width % 2 or encoder.height % 2 else "yuv420p"
        encoder.colorspace = _BT709
        encoder.color_range = _LIMITED_RANGE
        if self.aspect:
            encoder.sample_aspect_ratio = 1 / self.aspect if frame.sideways else self.aspect
        return encoder

    def _addressed(self, packets: list[Any]) -> list[Any]:
        for packet in packets:
            packet.stream = self.stream
            packet.duration = self._durations.pop(packet.pts, 0)
        return packets


class _SoundTrack:
    """Copied where the container takes its codec, and otherwise converted."""

    def __init__(self, original: Any, output: Any) -> None:
        context = original.codec_context
        self.converted = context.codec.canonical_name not in _COPIED_SOUND[output.format.name]
        if self.converted:
            codec = _CONVERTED_SOUND[output.format.name]
            rate = _AAC_RATE if codec == "aac" else context.sample_rate
            self.stream = output.add_stream(codec, rate, layout=f"{context.layout.nb_channels}c")
        else:
            self.stream = output.add_stream_from_template(original)
        self._last_ticks: int | None = None
        self._clock_offset = 0

    def encode(self, packet: Any) -> list[Any]:
        self._keep_in_order(packet)
        if not self.converted:
            packet.stream = self.stream
            return [packet]
        try:
            frames = packet.decode()
        except import_av().InvalidDataError:  # A player skips it too.
            return []
        return [encoded for frame in frames for encoded in self.stream.encode(frame)]

    def flush(self) -> list[Any]:
        return self.stream.encode() if self.converted else []

    def _keep_in_order(self, packet: Any) -> None:
        """A muxer refuses a clock that was reset."""
        following = 0 if self._last_ticks is None else self._last_ticks + (packet.duration or 1)
        stated = following - self._clock_offset if packet.pts is None else packet.pts
        if self._last_ticks is not None and stated + self._clock_offset <= self._last_ticks:
            self._clock_offset = following - stated
        packet.pts = packet.dts = self._last_ticks = stated + self._clock_offset
