"""Pictures, and video files written the ways that phones write them."""

from fractions import Fraction

import av
import cv2
import numpy as np

LOSSLESS = {
    "libx264": {"qp": "0", "preset": "ultrafast"},
    # With B-frames, x265 gives a clip of one or two frames random timestamps.
    "libx265": {"preset": "ultrafast", "x265-params": "lossless=1:bframes=0:log-level=none:pools=none"},
    "libvpx-vp9": {"lossless": "1", "deadline": "realtime"},
    "libvpx": {"crf": "4", "b": "5M", "deadline": "realtime"},
}


def blotches(width=96, height=64, seed=0):
    """A smooth picture with no symmetry, which codecs and scalers keep well."""
    coarse = np.random.default_rng(seed).integers(50, 200, (4, 5, 3), np.uint8)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


def difference(picture, other):
    assert picture.shape == other.shape
    return np.abs(picture.astype(int) - other).mean()


def add_video_track(container, pictures, codec="libx264", pixels="yuv420p", milliseconds=None, prepare=None, **tags):
    """Returns the track's packets. Pictures are 8 or 16 bit; tags are the codec's colour fields, as H.273 codes."""
    stream = container.add_stream(codec, rate=30, options=LOSSLESS.get(codec, {}))
    stream.codec_context.height, stream.codec_context.width = pictures[0].shape[:2]
    stream.codec_context.pix_fmt = pixels
    stream.codec_context.time_base = Fraction(1, 1000)
    for name, code in tags.items():
        setattr(stream.codec_context, name, code)
    if prepare:
        prepare(stream)
    matrix = {1: "ITU709", 9: "BT2020"}.get(tags.get("colorspace"), "ITU601")
    for index, picture in enumerate(pictures):
        frame = av.VideoFrame.from_ndarray(
            np.ascontiguousarray(picture), "rgb24" if picture.itemsize == 1 else "rgb48le"
        )
        frame = frame.reformat(format=pixels, dst_colorspace=matrix, dst_color_range=tags.get("color_range", 1))
        frame.pts, frame.time_base = milliseconds[index] if milliseconds else index * 40, Fraction(1, 1000)
        yield from stream.encode(frame)
    yield from stream.encode()


def add_silence(container, seconds, codec="aac"):
    stream = container.add_stream(codec, rate=48000, layout="mono")
    frame = av.AudioFrame.from_ndarray(np.zeros((1, int(48000 * seconds)), np.int16), "s16", "mono")
    frame.sample_rate, frame.pts = 48000, 0
    return stream.encode(frame) + stream.encode()


def write_video(path, pictures, muxer_options=None, **track):
    with av.open(str(path), "w", options=muxer_options or {}) as container:
        container.mux(list(add_video_track(container, pictures, **track)))
    return path
