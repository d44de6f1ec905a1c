"""Small videos for the tests."""

from fractions import Fraction

import av
import numpy as np


def write_video(path, pictures, milliseconds=None, sound=None, options=None, codec="libx264", rate=25, prepare=None):
    """`sound` names a codec. `prepare` is given the stream before any frame."""
    with av.open(str(path), "w", options=options or {}) as container:
        video = add_track(container, pictures[0], codec, rate)
        if prepare:
            prepare(video)
        audio = container.add_stream(sound, 16000, layout="mono") if sound else None
        for number, picture in enumerate(pictures):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), "rgb24")
            frame.pts = number
            for packet in video.encode(frame):
                if milliseconds:
                    packet.time_base = Fraction(1, 1000)
                    packet.pts = packet.dts = milliseconds[number]
                    packet.duration = 40
                container.mux(packet)
        container.mux(video.encode())
        if audio:
            tone = av.AudioFrame.from_ndarray(np.sin(np.arange(8000, dtype=np.float32) / 5)[None] / 2, "fltp", "mono")
            tone.sample_rate, tone.pts = 16000, 0
            container.mux([*audio.encode(tone), *audio.encode()])
    return path


def add_track(container, picture, codec="libx264", rate=25):
    options = {"libx264": {"crf": "16", "preset": "ultrafast", "tune": "zerolatency"}, "mjpeg": {"qmax": "3"}}
    track = container.add_stream(codec, rate, options.get(codec, {}))
    track.codec_context.height, track.codec_context.width = picture.shape[:2]
    track.codec_context.pix_fmt = {"mjpeg": "yuvj420p", "png": "rgb24"}.get(codec, "yuv420p")
    track.time_base = Fraction(1, 1000 if container.format.name != "avi" else rate)
    return track


def write_tracks(path, *tracks, cover=None):
    with av.open(str(path), "w") as container:
        streams = [(add_track(container, pictures[0]), pictures) for pictures in tracks]
        if cover is not None:
            streams.append((add_track(container, cover, "png"), [cover]))
            streams[-1][0].disposition = av.stream.Disposition.attached_pic
        for stream, pictures in streams:
            for number, picture in enumerate(pictures):
                frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), "rgb24")
                frame.pts = number
                container.mux(stream.encode(frame))
            container.mux(stream.encode())
    return path


def sound_samples(path):
    with av.open(str(path)) as container:
        resampler = av.AudioResampler("flt", "mono", 16000)
        return np.hstack([part.to_ndarray()[0] for f in container.decode(audio=0) for part in resampler.resample(f)])


def sound_packets(path):
    with av.open(str(path)) as container:
        return [bytes(packet) for packet in container.demux(audio=0) if packet.size]
