"""Read a video frame by frame, and write one from pictures, with PyAV."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from functools import partial
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from PIL import Image

from visionstruct.datasets.files.text import UnusableFile
from visionstruct.datasets.files.tree import File
from visionstruct.datasets.images.decoding import check_pixels
from visionstruct.datasets.images.opening import as_image, frame_image
from visionstruct.datasets.images.rasters import read_planes
from visionstruct.datasets.images.source import ImageSource
from visionstruct.errors import DataError

SUFFIXES = frozenset({".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".mts"})
_SLACK_FRAMES = 2  # frames by which a complete video may end before its stated length
_TICKS = 90_000  # ticks a second, in the videos that we write


class Frame(NamedTuple):
    number: int  # from 0
    time: float | None  # in seconds from the first frame, if the file says
    image: ImageSource  # as a player shows it: RGB, or grey at its own depth
    total: int  # frames in the video; 0 where the file does not say


def read_frames(file: File, every: int = 1, stack: str | None = None) -> Iterator[Frame]:
    """Yield the frames of a video, or the planes of an image file. `stack` reduces a z-stack."""
    if file.suffix in SUFFIXES:
        for number, time, pixels, total in _video_frames(file.path, every):
            yield Frame(number, time, as_image(pixels, name=f"{file.name}, frame {number}"), total)
        return
    for number, total, raster in read_planes(file.path, every, stack):
        step = raster.calibration.interval
        seconds = round(number * step, 6) if step else None
        yield Frame(number, seconds, frame_image(raster, f"{file.name}, frame {number}"), total)


def _container(file: BinaryIO) -> Any:
    # A playlist under a video's name could otherwise make FFmpeg fetch other things.
    opening = partial(_av().open, file, options={"protocol_whitelist": "none"})
    try:
        return opening(metadata_errors="replace")
    except TypeError:  # PyAV 19.2 has no such argument
        return opening()


def _video_frames(path: Path, every: int) -> Iterator[tuple[int, float, np.ndarray, int]]:
    av = _av()
    try:
        with path.open("rb") as file, _container(file) as held:
            if not held.streams.video:
                raise UnusableFile(path, "holds no pictures")
            stream, number = held.streams.best("video"), -1
            check_pixels(stream.codec_context.width, stream.codec_context.height, str(path))
            for number, (time, frame) in enumerate(_timed(held, stream, path)):
                if number % every == 0:
                    yield number, round(time, 6), _pixels(frame), stream.frames
            if number < 0:
                raise UnusableFile(path, "is cut off before its first frame")
    except av.FFmpegError as error:
        raise UnusableFile(path, f"cannot be decoded as a video ({error.strerror})") from None


def _timed(container: Any, stream: Any, path: Path) -> Iterator[tuple[float, Any]]:
    """Yield the frames with their times, then raise an error if the video was cut off."""
    step, is_avi = 1 / float(stream.guessed_rate or 1), container.format.name == "avi"
    slots, start, time, reached, torn = deque[float](), None, -step, 0.0, False
    # Matroska states only the length of its longest stream, which may be the sound.
    for packet in container.demux(*[stream] * bool(stream.duration)):
        if (stamp := packet.pts if packet.dts is None or not is_avi else packet.dts) is not None:
            reached = max(reached, float((stamp + (packet.duration or 0)) * packet.time_base))
        if packet.stream is not stream:
            continue
        torn = packet.is_corrupt if packet.size else torn
        if is_avi and stamp is not None and packet.size:  # AVI stamps frames in decoding order
            slots.append(float(stamp * packet.time_base))
        for frame in packet.decode():
            time = slots.popleft() if slots else time + step if frame.time is None else frame.time
            start = time if start is None else start
            yield time - start, frame
    stated = _stated_seconds(container, stream)
    if torn or reached < stated - _SLACK_FRAMES * step:
        raise UnusableFile(path, f"is cut off after {reached:.4g} of its {stated:.4g} seconds")


def _stated_seconds(container: Any, stream: Any) -> float:
    if container.format.name == "avi":  # FFmpeg shortens the duration of a truncated AVI
        return float(stream.frames * stream.time_base)
    return (
        float(stream.duration * stream.time_base)
        if stream.duration
        else (container.duration or 0) / 1e6
    )


def _pixels(frame: Any) -> np.ndarray:
    first, *others = frame.format.components
    grey = not others and not frame.format.has_palette and not frame.format.is_bayer
    pixels = frame.to_ndarray(
        format="rgb24" if not grey else "gray16le" if first.bits > 8 else "gray"
    )
    if not (stated := frame.side_data.get("DISPLAYMATRIX")):
        return pixels
    # The matrix takes x and y to a x + c y and b x + d y.
    a, b, _, c, d = np.frombuffer(bytes(stated), np.int32)[:5].tolist()
    if abs(b) > abs(a):
        pixels, a, d = pixels.swapaxes(0, 1), c, b
    return np.ascontiguousarray(pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1])


@contextmanager
def video_writer(file: BinaryIO) -> Iterator[Callable[[Image.Image, float], None]]:
    """Write H.264 in MP4. Yields a function that adds a picture at a time in seconds.

    The first picture sets the size.
    """
    av, last = _av(), -1
    with av.open(file, "w", "mp4") as container:
        stream = container.add_stream("h264", options={"preset": "veryfast"})
        codec = stream.codec_context
        stream.time_base = codec.time_base = Fraction(1, _TICKS)

        def add(picture: Image.Image, time: float) -> None:
            nonlocal last
            if last < 0:  # players need even sides
                codec.width, codec.height = (side + side % 2 for side in picture.size)
            frame = av.VideoFrame.from_image(picture.crop((0, 0, codec.width, codec.height)))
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
