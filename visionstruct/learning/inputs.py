"""The lists that Python callers give to `fit` and `predict`."""

from collections.abc import Hashable, Iterable

import numpy as np

from visionstruct.datasets.images.opening import ImageLike, as_image
from visionstruct.datasets.images.source import ImageSource
from visionstruct.datasets.options import Exif
from visionstruct.errors import DataError
from visionstruct.learning.examples import Truth


def as_images(
    images: Iterable[ImageLike], exif: Exif = "auto", stack: str | None = None
) -> list[ImageSource]:
    picture = isinstance(images, np.ndarray) and (
        images.ndim == 2 or (images.ndim == 3 and images.shape[2] <= 4)
    )
    if picture or isinstance(images, str) or not isinstance(images, Iterable):
        raise DataError("give a list of images; for one image, write [image]")
    return [as_image(image, exif, stack, f"images[{n}]") for n, image in enumerate(images)]


def as_labelled(
    images: Iterable[ImageLike],
    truths: Iterable[Truth],
    exif: Exif = "auto",
    stack: str | None = None,
) -> tuple[list[ImageSource], list[Truth]]:
    if isinstance(truths, str) or not isinstance(truths, Iterable):
        raise DataError(f"give a list with the truth of each image; got {truths!r:.60}")
    sources, truths = as_images(images, exif, stack), list(truths)
    if not sources:
        raise DataError("there are no training images")
    if len(sources) != len(truths):
        raise DataError(f"got {len(sources)} images, but the truth for {len(truths)}")
    return sources, truths


def as_groups(groups: Iterable[Hashable] | None, count: int) -> list[str] | None:
    if groups is None:
        return None
    given = [] if isinstance(groups, str) or not isinstance(groups, Iterable) else list(groups)
    if len(given) != count:
        raise DataError(f"groups needs a name or a number for each of the {count} images")
    if blank := [n for n, group in enumerate(given) if group is None or group != group]:
        raise DataError(f"{len(blank)} images have no group, such as that at index {blank[0]}")
    return list(map(str, given))
