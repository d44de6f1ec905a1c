"""Small videos for the tests."""

from fractions import Fraction

import av
import numpy as np


def write_video(path, pictures, milliseconds=None, sound=False, rotation=0, options=None):
    with av.open(str(path), "w", options=options or {}) as container:
        video = container.add_stream("libx264", 25, {"crf": "16", "preset": "ultrafast"})
        video.codec_context.height, video.codec_context.width = pictures[0].shape[:2]
        video.time_base = video.codec_context.time_base = Fraction(1, 1000)
        if rotation:
            video.set_display_rotation(rotation)
        audio = container.add_stream("aac", 16000, layout="mono") if sound else None
        for number, picture in enumerate(pictures):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), "rgb24")
            frame.pts = milliseconds[number] if milliseconds else 40 * number
            container.mux(video.encode(frame))
        container.mux(video.encode())
        if audio:
            tone = av.AudioFrame.from_ndarray(np.sin(np.arange(8000, dtype=np.float32) / 5)[None], "fltp", "mono")
            tone.sample_rate, tone.pts = 16000, 0
            container.mux([*audio.encode(tone), *audio.encode()])
    return path


def sound_packets(path):
    with av.open(str(path)) as container:
        return [bytes(packet) for packet in container.demux(audio=0) if packet.size]
