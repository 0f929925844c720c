"""A video file as a source of frames."""

import math
from collections.abc import Container, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

import av
from av import VideoFrame, VideoStream
from av.container import InputContainer
from av.stream import Disposition

from ...errors import UserError
from ...frame import Frame
from ..bars import WHOLE, find_window
from ..sizes import MAX_VIDEO_PIXELS, check_size
from ..video_frames import as_stored, to_picture
from .read_ahead import map_ahead

# Only containers that hold their own pictures: a playlist could name other files, or addresses.
_CONTAINERS = "mov,matroska,avi,mpegts,mpeg,asf,flv,ogg,mxf,nut,ivf,dv,gif,h264,hevc,yuv4mpegpipe"
_USUAL_RATE = 30
_SHORTFALL_SECONDS = 0.2  # headers overstate a recording's length by up to a frame or two
_OPENING_FRAMES, _OPENING_STEP, _LATER_SAMPLES = 60, 15, 8  # where to look for bars


class Recording:
    is_video = True

    def __init__(self, path: Path, long_side: int) -> None:
        self._path, self._long_side = path, long_side
        self.files = [path]
        self.warnings: list[str] = []
        with self._open() as container:
            stream = self._main_stream(container)
            self._rate = float(stream.average_rate or stream.guessed_rate or _USUAL_RATE)
            self._pixel_aspect = float(stream.sample_aspect_ratio or 1)
            self._stated_seconds = (container.duration or 0) / av.time_base
            self.count = stream.frames or round(self._stated_seconds * self._rate) or None
            samples = self._samples(container, stream)
            first = next(samples)  # refuses an undecodable file before any work begins
            self._size = first.width, first.height
            self._window = find_window(map(as_stored, chain([first], samples)))

    def frames(self, only: Container[int] | None = None) -> Iterator[Frame]:
        with self._open() as container:
            stream = self._main_stream(container)
            stream.codec_context.thread_type = "AUTO"
            numbered = enumerate(self._timed(self._decode(container, stream)))
            wanted = (pair for pair in numbered if only is None or pair[0] in only)
            yield from map_ahead(self._convert, wanted, threads=2)

    def _convert(self, numbered: tuple[int, tuple[float, VideoFrame]]) -> Frame:
        index, (seconds, frame) = numbered
        window = self._window if (frame.width, frame.height) == self._size else WHOLE
        return Frame(index, seconds, to_picture(frame, self._long_side, self._pixel_aspect, window))

    def _samples(self, container: InputContainer, stream: VideoStream) -> Iterator[VideoFrame]:
        """Frames of the opening, and then keyframes from all through, if the file lets us seek."""
        yield from islice(self._decode(container, stream), 0, _OPENING_FRAMES, _OPENING_STEP)
        stamps = set()
        with suppress(av.FFmpegError):
            for sample in range(_LATER_SAMPLES):
                seconds = self._stated_seconds * (sample + 1) / _LATER_SAMPLES
                container.seek((container.start_time or 0) + int(seconds * av.time_base))
                for frame in islice(container.decode(stream), 1):
                    if frame.pts not in stamps:
                        stamps.add(frame.pts)
                        yield frame

    def _open(self, **options: str) -> InputContainer:
        options |= {"format_whitelist": _CONTAINERS, "protocol_whitelist": "file", "max_pixels": str(MAX_VIDEO_PIXELS)}
        try:
            return av.open(str(self._path.resolve()), options=options)
        except av.FFmpegError:
            with self._path.open("rb") as file:
                is_mp4 = file.read(8).endswith(b"ftyp")
        if is_mp4:
            raise UserError(f"{self._path} has no index: the recording or the copy was cut short. Copy it again.")
        raise UserError(f"{self._path} cannot be decoded: it is not a video, or it is damaged.")

    def _main_stream(self, container: InputContainer) -> VideoStream:
        """The track with the most pixels in all, which passes over covers, previews and depth maps."""
        streams = [stream for stream in container.streams.video if not stream.disposition & Disposition.attached_pic]
        if not streams:
            raise UserError(f"{self._path} has no video track.")
        if not (streams := [stream for stream in streams if stream.codec_context]):
            raise UserError(f"{self._path} is in a video format that cannot be decoded.")
        sizes = {stream.index: _size(stream) for stream in streams}
        if not all(map(all, sizes.values())):  # A decoder that meets too large a picture wipes the track's size.
            sizes |= {index: size for index, size in self._stated_sizes().items() if all(size)}
        stream = max(streams, key=lambda stream: math.prod(sizes[stream.index]) * max(stream.frames, 1))
        if all(size := sizes[stream.index]):
            check_size(str(self._path), *size, MAX_VIDEO_PIXELS)
        stream.codec_context.options = {"max_pixels": str(MAX_VIDEO_PIXELS)}
        return stream

    def _stated_sizes(self) -> dict[int, tuple[int, int]]:
        """Each video track's size as the header gives it, with no decoder allowed to run."""
        with self._open(codec_whitelist="none") as container:
            return {stream.index: _size(stream) for stream in container.streams.video if stream.codec_context}

    def _decode(self, container: InputContainer, stream: VideoStream) -> Iterator[VideoFrame]:
        """Every frame that can be decoded. Once they end, `warnings` says what was lost."""
        packets = decoded = damaged = 0
        reached = 0.0
        for packet in chain(_packets(container), [None]):
            if packet is not None:
                reached = max(reached, float(((packet.pts or 0) + (packet.duration or 0)) * packet.time_base))
                if packet.stream_index != stream.index or packet.is_corrupt:
                    continue
                packets += 1
            try:
                frames = stream.decode(packet)
            except av.FFmpegError:
                damaged += 1
            else:
                decoded += len(frames)
                yield from frames
        if not decoded:
            raise UserError(f"{self._path} has no frame that can be decoded.")
        self.warnings.clear()
        lacks_packets = packets < stream.frames or not stream.frames
        if lacks_packets and reached < self._stated_seconds - _SHORTFALL_SECONDS - 1 / self._rate:
            self.warnings.append(
                f"{self._path.name} is cut short: it ends after {reached:.1f} of {self._stated_seconds:.1f} s."
            )
        elif damaged:
            self.warnings.append(f"{self._path.name} is damaged: {damaged} of its frames could not be decoded.")

    def _timed(self, frames: Iterator[VideoFrame]) -> Iterator[tuple[float, VideoFrame]]:
        """Seconds start at zero and always grow, even where timestamps are missing or start again."""
        seconds, last_stamp = 0.0, None
        for index, frame in enumerate(frames):
            stamp = None if frame.pts is None else frame.time
            if stamp is not None and last_stamp is not None and stamp > last_stamp:
                seconds += stamp - last_stamp
            elif index:
                seconds += 1 / self._rate
            last_stamp = stamp
            yield seconds, frame


def _size(stream: VideoStream) -> tuple[int, int]:
    return stream.codec_context.width, stream.codec_context.height


def _packets(container: InputContainer) -> Iterator["av.Packet[Any]"]:
    """Every track's packets, up to the end or to damage that the demuxer cannot pass."""
    with suppress(av.FFmpegError):
        yield from (packet for packet in container.demux() if packet.size)
