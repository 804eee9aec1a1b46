"""The pictures of the galleries, as Pillow images."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from visionstruct.datasets.images.opening import ImageLike, as_image
from visionstruct.datasets.images.ranges import displayable
from visionstruct.datasets.images.source import ImageSource
from visionstruct.datasets.masks.values import whole_values
from visionstruct.datasets.records import VOID, Detections, Objects
from visionstruct.errors import DataError
from visionstruct.metrics.detection import match_detections
from visionstruct.report import overlays
from visionstruct.report.fonts import font_for, spelled
from visionstruct.report.overlays import Mark, Overlay
from visionstruct.report.palette import INK, WHITE

_DASH_LENGTHS = {"dashed": 4, "dotted": 1}  # in multiples of the line's width


def draw_mask(image: ImageLike, mask: np.ndarray) -> Image.Image:
    """Tint the foreground of `mask` blue and its void white.

    Parameters
    ----------
    image : path, array or Pillow image
    mask : 2-D array
        It is boolean, holds 0 and 255, holds 0, 1 and 255 for void, or numbers its objects. It is
        stretched to the image.

    Returns
    -------
    PIL.Image.Image

    Examples
    --------
    >>> import numpy as np
    >>> draw_mask(np.zeros((20, 30), np.uint8), np.eye(3, dtype=bool)).mode
    'RGB'
    """
    source = as_image(image)
    return painted(source, overlays.mask_overlay(_figure(mask), source.size))


def draw_mask_errors(image: ImageLike, truth: np.ndarray, predicted: np.ndarray) -> Image.Image:
    """Tint the foreground blue where it is found, yellow where missed and vermilion where false.

    Parameters
    ----------
    image : path, array or Pillow image
    truth, predicted : 2-D arrays

    Returns
    -------
    PIL.Image.Image

    Examples
    --------
    >>> import numpy as np
    >>> draw_mask_errors(np.zeros((20, 30), np.uint8), np.eye(3) > 0, np.tri(3) > 0).mode
    'RGB'
    """
    source = as_image(image)
    return painted(source, overlays.error_overlay(_figure(truth), _figure(predicted), source.size))


def draw_heat_map(image: ImageLike, values: np.ndarray) -> Image.Image:
    """Stretch a 2-D map over the image: orange where it is positive and blue where negative.

    Parameters
    ----------
    image : path, array or Pillow image
    values : 2-D array

    Returns
    -------
    PIL.Image.Image

    Examples
    --------
    >>> import numpy as np
    >>> draw_heat_map(np.zeros((20, 30), np.uint8), np.eye(3) - 0.5).mode
    'RGB'
    """
    return painted(as_image(image), overlays.heat_overlay(_grid(values)))


def draw_boxes(
    image: ImageLike,
    detections: Detections | None = None,
    truth: Objects | None = None,
    *,
    min_score: float = 0.0,
) -> Image.Image:
    """Draw the detections that score at least `min_score`, the true boxes, or both.

    Either alone is coloured by class. Together they are coloured by outcome at overlap 0.5: hits
    blue, loose boxes orange, wrong classes green, duplicates purple, boxes on the background
    vermilion, true boxes yellow if they are not found and white if they are.

    Parameters
    ----------
    image : path, array or Pillow image
    detections : Detections, optional
    truth : Objects, optional
    min_score : float

    Returns
    -------
    PIL.Image.Image

    Examples
    --------
    >>> import numpy as np
    >>> from visionstruct.datasets.records import Detections
    >>> found = Detections(np.array([[2, 2, 12, 9]]), ("cup",), np.array([1.0]))
    >>> draw_boxes(np.zeros((20, 30), np.uint8), found).mode
    'RGB'
    """
    for given, kind in (detections, Detections), (truth, Objects):
        if not isinstance(given, kind | None):
            raise DataError(f"draw_boxes takes one image's {kind.__name__}; got {given!r:.60}")
    classes = sorted({label for boxes in (detections, truth) if boxes for label in boxes.labels})
    marks = []
    if detections and truth:
        matches = match_detections([truth], [detections])
        cut_offs = dict.fromkeys(classes, min_score)
        [marks] = overlays.outcome_marks([truth], [detections], matches, cut_offs)
    elif detections:
        marks = overlays.detection_marks(detections, overlays.class_keys(classes), min_score)
    elif truth:
        marks = overlays.object_marks(truth, overlays.class_keys(classes))
    return painted(as_image(image), Overlay(marks=marks))


def draw_objects(image: ImageLike, numbers: np.ndarray) -> Image.Image:
    """Tint and outline each object of `Instances.numbers`, so that touching ones stand apart.

    Parameters
    ----------
    image : path, array or Pillow image
    numbers : 2-D array
        Each pixel's object from 1, or 0.

    Returns
    -------
    PIL.Image.Image

    Examples
    --------
    >>> import numpy as np
    >>> draw_objects(np.zeros((20, 30), np.uint8), np.diag([1, 2, 3])).mode
    'RGB'
    """
    source = as_image(image)
    return painted(source, overlays.object_overlay(_grid(numbers), source.size))


def _grid(values: np.ndarray) -> np.ndarray:
    array = np.asarray(values)
    if array.ndim != 2 or array.dtype.kind not in "buif":
        shape = f" shaped {array.shape}" * bool(array.ndim)
        raise DataError(f"a mask is a 2-D array of numbers; got {type(values).__name__}{shape}")
    return array


def _figure(mask: np.ndarray) -> np.ndarray:
    """Convert a mask to 0, 1 and VOID. 255 is void beside small values that do not reach it."""
    values = _grid(mask)
    values = whole_values(values) if values.dtype.kind == "f" else values.astype(np.int64)
    others = values[(values > 0) & (values != VOID)]
    void = (values < 0) | ((values == VOID) & (0 < others.max(initial=0) < VOID - 1))
    return np.where(void, VOID, values > 0).astype(np.uint8)


def painted(image: ImageSource, view: Overlay, heading: str = "") -> Image.Image:
    picture = Image.fromarray(displayable(image).read())
    if view.grey:
        picture = picture.convert("L").convert("RGB")
    if view.layer:
        layer = view.layer.convert("RGBA").resize(picture.size, Image.Resampling.BILINEAR)
        picture.paste(layer, mask=layer)
    pen, width = ImageDraw.Draw(picture), max(2, max(picture.size) // 250)
    for mark in view.marks:
        _outline(pen, mark, width)
    captions = [(mark.caption, mark.box[:2], mark.key.colour) for mark in view.marks]
    for text, (x, y), colour in [*captions, (heading, np.zeros(2), WHITE)]:
        if (caption := spelled(text)) and (face := font_for(caption)):
            font = ImageFont.truetype(face.fname, 5.5 * width)
            corner = max(x, 0) + width, max(y - 7 * width, 0)
            left, top, right, bottom = pen.textbbox(corner, caption, font)
            plate = left - width, top - width, right + width, bottom + width
            pen.rectangle(plate, colour)
            pen.text(corner, caption, INK, font)
    return picture


def _outline(pen: ImageDraw.ImageDraw, mark: Mark, width: int) -> None:
    x0, y0, x1, y1 = (round(float(edge)) for edge in mark.box)
    if mark.is_point:
        pen.circle((x0, y0), 1.5 * width, mark.key.colour, INK)
        return
    x1, y1 = max(x1 - 1, x0), max(y1 - 1, y0)
    if mark.key.line not in _DASH_LENGTHS:
        width = width // 2 if mark.key.line == "thin" else width
        pen.rectangle((x0, y0, x1, y1), outline=mark.key.colour, width=width)
        return
    dash = _DASH_LENGTHS[mark.key.line] * width
    for x in range(x0, x1, dash + 2 * width):
        for y in (y0, y1):
            pen.line((x, y, min(x + dash, x1), y), mark.key.colour, width)
    for y in range(y0, y1, dash + 2 * width):
        for x in (x0, x1):
            pen.line((x, y, x, min(y + dash, y1)), mark.key.colour, width)
