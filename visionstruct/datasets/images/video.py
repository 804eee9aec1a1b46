"""A video's frames one at a time, and a video made of pictures. It needs PyAV."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from PIL import Image

from visionstruct.datasets.files.text import UnusableFile
from visionstruct.datasets.images.decoding import check_pixels
from visionstruct.errors import DataError

SUFFIXES = frozenset({".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".mts"})
_TICKS = 90_000  # a second, in the videos that we write


class Frame(NamedTuple):
    number: int  # from 0
    time: float  # in seconds from the first frame
    pixels: np.ndarray  # as a player shows them: RGB, or grey at its own depth
    total: int  # frames in the video; 0 where the file does not say


def read_frames(path: Path, every: int = 1) -> Iterator[Frame]:
    av = _av()
    try:
        # A playlist under a video's name could otherwise make FFmpeg fetch other things.
        with path.open("rb") as file, av.open(file, options={"protocol_whitelist": "none"}) as held:
            if not held.streams.video:
                raise UnusableFile(path, "holds no pictures")
            stream = held.streams.best("video")
            check_pixels(stream.width, stream.height, str(path))
            yield from _frames(held, stream, every, path)
    except av.FFmpegError as error:
        raise UnusableFile(path, f"cannot be decoded as a video ({error.strerror})") from None


def _frames(container: Any, stream: Any, every: int, path: Path) -> Iterator[Frame]:
    number, packets, start = 0, 0, None
    for packet in container.demux(stream):
        packets += packet.size > 0
        for frame in packet.decode():
            time = number / float(stream.guessed_rate or 1) if frame.time is None else frame.time
            start = time if start is None else start
            if number % every == 0:
                yield Frame(number, round(time - start, 6), _pixels(frame), stream.frames)
            number += 1
    # An AVI file also counts the frames that its camera dropped.
    if not number or (packets < stream.frames and container.format.name != "avi"):
        raise UnusableFile(path, f"is cut off after {number:,} of {stream.frames:,} frames")


def _pixels(frame: Any) -> np.ndarray:
    first, *others = frame.format.components
    grey = not others and not frame.format.has_palette and not frame.format.is_bayer
    form = "rgb24" if not grey else "gray16le" if first.bits > 8 else "gray"
    return np.ascontiguousarray(np.rot90(frame.to_ndarray(format=form), frame.rotation // 90))


@contextmanager
def video_writer(file: BinaryIO) -> Iterator[Callable[[Image.Image, float], None]]:
    """H.264 in MP4, from each picture and its time. The first picture sets the size."""
    av, last = _av(), -1
    with av.open(file, "w", "mp4") as container:
        stream = container.add_stream("h264", options={"preset": "veryfast"})
        stream.time_base = stream.codec_context.time_base = Fraction(1, _TICKS)

        def add(picture: Image.Image, time: float) -> None:
            nonlocal last
            if last < 0:  # players need even sides
                stream.width, stream.height = (side + side % 2 for side in picture.size)
            frame = av.VideoFrame.from_image(picture.crop((0, 0, stream.width, stream.height)))
            frame.pts = last = max(round(time * _TICKS), last + 1)
            frame.time_base = Fraction(1, _TICKS)
            container.mux(stream.encode(frame))

        yield add
        if last >= 0:
            container.mux(stream.encode())


def _av() -> ModuleType:
    try:
        return import_module("av")
    except ImportError:
        raise DataError('a video needs PyAV: pip install ".[video]"') from None
