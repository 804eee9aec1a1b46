"""How a model read its training images, and so reads new ones."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from visionstruct.datasets.files.text import UnusableFile
from visionstruct.datasets.images.exposure import Exposure, measure_levels
from visionstruct.datasets.images.ranges import is_far
from visionstruct.datasets.images.source import ImageSource
from visionstruct.datasets.options import Exif
from visionstruct.features.appearance import MOST_REFERENCES, Appearance, describe, fit_appearance
from visionstruct.learning.examples import Example
from visionstruct.learning.workspace import Workspace
from visionstruct.persistence.archive import storable

SAME_SCALE = 1.1  # pixel sizes within this factor of the training ones need no rescaling
LARGEST_ZOOM = 8
TRUST = 0.25  # in the probabilities of an unfamiliar image


@storable("preprocessing/1")
@dataclass(frozen=True, eq=False)
class Preprocessing:
    stack: str | None = None
    exif: Exif = "auto"
    exposure: Exposure | None = None  # None: one range serves all images
    pixel_sizes: tuple[float, float] | None = None  # the least and the most, if scale matters
    appearance: Appearance | None = None
    same_scale: float = SAME_SCALE

    def __call__(self, image: ImageSource) -> ImageSource:
        """An image that has the model's channels, normalised, and marked if it is unfamiliar."""
        if not (self.exposure and self.appearance):
            return image.marked(is_far(image))
        image = self.exposure.applied(image, measure_levels(image))
        return image.marked(self.appearance.is_unlike(self.rescaled(image)))

    @property
    def ignores_exposure(self) -> bool:
        return self.exposure is not None and self.exposure.normalisation != "fixed"

    def rescaled(self, image: ImageSource) -> ImageSource:
        """At the training images' magnification, where it and they state theirs."""
        if not (self.pixel_sizes and image.pixel_size):
            return image
        zoom = image.pixel_size / float(np.clip(image.pixel_size, *self.pixel_sizes))
        factor = max(zoom, 1 / zoom)
        if factor > LARGEST_ZOOM:
            raise UnusableFile(
                image.name,
                f"states pixels of {image.pixel_size:.4g} µm, and the training images "
                f"{image.pixel_size / zoom:.4g} µm: too far apart to rescale",
            )
        return image.zoomed(zoom) if factor > self.same_scale else image


def fit_preprocessing(
    workspace: Workspace, examples: Sequence[Example], exposure: Exposure, native: bool
) -> Preprocessing:
    """From normalised examples. `native`: whether the model sees an image at its own scale."""
    images = [example.view.image for example in examples]
    stacks = Counter(image.stack for image in images if image.stack)
    sizes = [image.pixel_size for image in images if image.pixel_size]
    some = np.random.default_rng(0).permutation(len(images))[:MOST_REFERENCES]
    vectors = workspace.on_images(
        "describing the images", partial(describe, native), [images[n] for n in some]
    )
    return Preprocessing(
        max(stacks, key=stacks.__getitem__, default=None),
        "auto" if any(image.upright for image in images) else "ignore",
        exposure,
        (min(sizes), max(sizes)) if native and 2 * len(sizes) > len(images) else None,
        fit_appearance(native, vectors, [examples[n].group for n in some]),
    )


def unfamiliar_note(images: Sequence[ImageSource]) -> str | None:
    names = [image.name for image in images if image.unfamiliar]
    if not names:
        return None
    return (
        f"{len(names):,} of {len(images):,} images are unlike all the training images, so their "
        f"predictions may be poor: {', '.join(names[:3])}{', …' * (len(names) > 3)}"
    )


def doubted(probabilities: np.ndarray, chance: float) -> np.ndarray:
    """For an unfamiliar image, of which the calibration says little: near to a blind guess."""
    return chance + TRUST * (probabilities - chance)
