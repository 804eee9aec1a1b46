"""Pictures for the page, a tile at a time, so that an image of any size pans smoothly."""

import io
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageColor, ImageDraw

from visionstruct.datasets.images.bands import Bands
from visionstruct.datasets.images.intensities import as_three
from visionstruct.datasets.images.ranges import displayable
from visionstruct.datasets.images.source import ImageSource
from visionstruct.errors import DataError

TILE, THUMBNAIL = 512, 224  # pixels
AROUND = 0.25  # a box's thumbnail adds this share of it on each side
FILL, OUTLINE, STROKE = 70, 255, 255  # opacities

Place = tuple[int, int, int]  # the number of halvings, then the column and the row


def image_tile(
    values: np.ndarray, bands: Bands, place: Place, channels: Sequence[int], low: float, high: float
) -> bytes:
    """Render a tile of an image as PNG.

    `low` and `high` are the shares of each channel's usual range to show as black and white.
    """
    if not (channels and set(channels) <= set(range(values.shape[2])) and low < high):
        raise DataError("choose some of the image's channels, and a black below the white")
    fine = place[0] > 0  # when zoomed out, average four samples a pixel
    part = _part(values, place, fine)[..., channels].astype(np.float32)
    start, end = (np.take(ends, channels).astype(np.float32) for ends in (bands.low, bands.high))
    part = ((part - start) / np.where(end > start, end - start, 1) - low) / (high - low)
    picture = Image.fromarray(np.rint(as_three(np.nan_to_num(part))).astype(np.uint8))
    return _png(picture.reduce(2) if fine else picture)


def overlay_tile(maps: Sequence[np.ndarray], colours: Sequence[str], place: Place) -> bytes:
    return _png(_overlay([_part(one, place, False) for one in maps], colours))


def thumbnail(
    image: ImageSource,
    box: Sequence[float] | None = None,
    maps: Sequence[np.ndarray] = (),
    colours: Sequence[str] = (),
) -> bytes:
    """Render a thumbnail of the image with any `maps` over it, or of one box with its
    surroundings."""
    image, corners = displayable(image), np.reshape(box or (0, 0, *image.size), (2, 2))
    margin = AROUND * np.ptp(corners, axis=0).max() + 1
    low, high = np.clip(np.rint(corners + margin * np.array([[-1], [1]])), 0, image.size).astype(
        int
    )
    if (high <= low).any():
        raise DataError("that box lies outside the image")
    scale = THUMBNAIL / (high - low).max()
    scale = scale if box or maps else min(scale, 1)
    width, height = np.maximum(np.rint((high - low) * scale), 1).astype(int).tolist()
    part = image.cropped((*low.tolist(), *high.tolist())) if box else image
    picture = Image.fromarray(part.read((width, height)))
    if box:
        ImageDraw.Draw(picture).rectangle(((corners - low) * scale).ravel().tolist(), None, "white")
    if maps:
        rows, columns = (
            np.arange(n) * old // n for n, old in zip((height, width), maps[0].shape, strict=True)
        )
        over = _overlay([one[np.ix_(rows, columns)] for one in maps], colours)
        picture.paste(over, mask=over)
    return _png(picture)


def _overlay(maps: Sequence[np.ndarray], colours: Sequence[str]) -> Image.Image:
    """Draw the mask tinted and outlined, and the strokes solid.

    The first class is the background.
    """
    strokes, mask, objects = maps
    outline = np.zeros(mask.shape, bool)
    for own in np.pad(mask, 1, "edge"), np.pad(objects, 1, "edge"):
        for other in own[:-2, 1:-1], own[2:, 1:-1], own[1:-1, :-2], own[1:-1, 2:]:
            outline |= own[1:-1, 1:-1] != other
    palette = np.array([ImageColor.getrgb(colour) for colour in ("black", *colours)], np.uint8)
    opacity = np.select([strokes > 0, mask < 2, outline], [STROKE, 0, OUTLINE], FILL)
    shown = palette[np.where(strokes > 0, strokes, mask)]
    return Image.fromarray(np.dstack([shown, opacity.astype(np.uint8)]))


def _part(values: np.ndarray, place: Place, fine: bool) -> np.ndarray:
    level, column, row = place
    side, step = TILE << min(level, 16), 1 << min(level, 16) - fine
    part = values[row * side :][:side:step, column * side :][:, :side:step]
    if not part.size:
        raise DataError("that tile lies outside the image")
    return part


def _png(picture: Image.Image) -> bytes:
    picture.save(buffer := io.BytesIO(), "PNG", compress_level=1)
    return buffer.getvalue()
