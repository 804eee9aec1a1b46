"""The preprocessing that a model stores, so that new images are read like its training images."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np

from visionstruct.datasets.files.text import UnusableFile
from visionstruct.datasets.images.gaps import gaps_of, zero_margin
from visionstruct.datasets.images.intensities import Intensities
from visionstruct.datasets.images.ranges import refuse_other_channels
from visionstruct.datasets.images.source import ImageSource
from visionstruct.datasets.options import Exif
from visionstruct.features.appearance import MOST_REFERENCES, Appearance, describe, fit_appearance
from visionstruct.learning.background import Blocks, survey
from visionstruct.learning.examples import Example, Truth
from visionstruct.learning.exposure import Exposure, Normalisation, fit_exposure
from visionstruct.learning.normalisation import LabelMap, choose_normalisation
from visionstruct.learning.workspace import Workspace
from visionstruct.persistence.archive import storable
from visionstruct.persistence.legacy.preprocessing import FirstPreprocessing

SAME_SCALE = 1.1  # pixel sizes within this factor of the training ones need no rescaling
LARGEST_ZOOM = 8  # the largest factor by which an image is rescaled to the training magnification
TRUST = 0.25  # an unfamiliar image's probabilities keep this share of their distance from chance
MOST_SURVEYED = 400  # the most training images whose exposure is measured; it bounds the memory
BLACK_SHARE = 0.01  # an image with this share of zero pixels has true blacks, and not a margin


@storable("preprocessing/2")
@dataclass(frozen=True, eq=False)
class Preprocessing:
    exposure: Exposure
    finds_margins: bool  # false where black is part of the pictures, as around a digit
    fills_gaps: bool  # false where transparency outlines the subject, as in a cut-out
    stack: str | None = None
    exif: Exif = "auto"
    pixel_sizes: tuple[float, float] | None = None  # the training range, if scale matters
    appearance: Appearance | None = None
    same_scale: float = SAME_SCALE

    def conformed(
        self, images: Sequence[ImageSource], intensities: Intensities | None
    ) -> list[ImageSource]:
        """Give the images the model's channels. They keep their bit depth until exposure is
        corrected.
        """
        refuse_other_channels(images, intensities)
        return [i.read_as(intensities) if intensities or i.bands.eight_bit else i for i in images]

    def exposed(self, image: ImageSource, training: bool = False) -> ImageSource:
        """Correct an image's exposure, and fill its gaps with its background."""
        image, surveyed = _surveyed(self.finds_margins, image)
        backgrounds = self.exposure.backgrounds(surveyed)
        if not training:
            self.exposure.refuse_other_gain(image.name, backgrounds)
        if image.gaps and backgrounds and self.fills_gaps:
            image = image.changed(fill=tuple(backgrounds[0].colour.tolist()))
        return self.exposure.applied(image, backgrounds)

    def pixel_size(self, image: ImageSource) -> float | None:
        return image.calibration.micrometres


AnyPreprocessing = Preprocessing | FirstPreprocessing


def prepared(preprocessing: AnyPreprocessing, image: ImageSource) -> ImageSource:
    """Correct an image's exposure, and mark it if it is unfamiliar."""
    image, appearance = preprocessing.exposed(image), preprocessing.appearance
    if appearance is None:
        return image
    return image.changed(unfamiliar=appearance.is_unlike(magnified(preprocessing, image)))


def magnified(preprocessing: AnyPreprocessing, image: ImageSource) -> ImageSource:
    """Rescale an image to the training magnification, if both pixel sizes are known."""
    known, own = preprocessing.pixel_sizes, preprocessing.pixel_size(image)
    if not (known and own):
        return image
    zoom = own / float(np.clip(own, *known))
    factor = max(zoom, 1 / zoom)
    if factor > LARGEST_ZOOM:
        raise UnusableFile(
            image.name,
            f"states pixels of {own:.4g} µm, and the training images {own / zoom:.4g} µm: "
            "too far apart to rescale",
        )
    return image.zoomed(zoom) if factor > preprocessing.same_scale else image


def _surveyed(finds_margins: bool, image: ImageSource) -> tuple[ImageSource, list[Blocks]]:
    """Add an image's zero margin to its gaps, and measure the blocks of the rest."""
    values = image.values(image.meaning)
    if finds_margins and not image.crop and (margin := zero_margin(values)) is not None:
        image = image.changed(gaps=gaps_of(margin, image.missing()))
    return image, survey(image, values)


def _has_blacks(image: ImageSource) -> bool:
    planes = np.moveaxis(image.values(image.meaning)[::2, ::2], 2, 0)
    return bool(np.mean(~np.ascontiguousarray(planes).any(axis=0)) > BLACK_SHARE)


def fit_preprocessing(
    workspace: Workspace,
    examples: Sequence[Example[Truth]],
    option: str,
    label_map: LabelMap[Truth],
    seed: int,
) -> Preprocessing:
    """Learn how to read and expose images. `option` is the value of `normalisation`."""
    drawn = np.random.default_rng(seed).permutation(len(examples))[:MOST_SURVEYED]
    some = [examples[n] for n in sorted(drawn)]
    images = [example.view.image for example in some]
    finds_margins = 2 * sum(workspace.on_images("looking for margins", _has_blacks, images)) < len(
        images
    )
    found = workspace.on_images("measuring the exposure", partial(_surveyed, finds_margins), images)
    if not any(surveys := [blocks for _, blocks in found]):
        raise UnusableFile(images[0].name, "holds no data, and nor do the other training images")
    chosen = cast(Normalisation, option)
    if option == "auto":
        chosen = choose_normalisation(workspace, some, surveys, label_map, seed)
    stacks = Counter(image.stack for image in images if image.stack)
    return Preprocessing(
        fit_exposure(surveys, images[0].intensities, chosen),
        finds_margins,
        bool(label_map(some[0], (1, 1)).ndim)
        or 2 * sum(bool(i.gaps) for i in images) < len(images),
        max(stacks, key=stacks.__getitem__, default=None),
        "auto" if any(image.upright for image in images) else "ignore",
    )


def with_appearance(
    preprocessing: Preprocessing, workspace: Workspace, examples: Sequence[Example], native: bool
) -> Preprocessing:
    """Add the test for unfamiliar images.

    `native` says whether the model sees an image unscaled.
    """
    images = [example.view.image for example in examples]
    sizes = list(filter(None, map(preprocessing.pixel_size, images)))
    some = np.random.default_rng(0).permutation(len(images))[:MOST_REFERENCES]
    vectors = workspace.on_images(
        "describing the images", partial(describe, native), [images[n] for n in some]
    )
    return replace(
        preprocessing,
        pixel_sizes=(min(sizes), max(sizes)) if native and 2 * len(sizes) > len(images) else None,
        appearance=fit_appearance(native, vectors, [examples[n].group for n in some]),
    )


def unfamiliar_note(images: Sequence[ImageSource]) -> str | None:
    names = [image.name for image in images if image.unfamiliar]
    if not names:
        return None
    return (
        f"{len(names):,} of {len(images):,} images are unlike all the training images, so their "
        f"predictions may be poor: {', '.join(names[:3])}{', …' * (len(names) > 3)}"
    )


def rescaled_notes(images: Sequence[ImageSource]) -> list[str]:
    names = [image.name for image in images if image.rescaled]
    kind = "images exposed unlike the training images, rescaled"
    return [f"{kind}: {len(names):,} (first: {names[0]})"] if names else []


def doubted(probabilities: np.ndarray, chance: float) -> np.ndarray:
    """Shrink an unfamiliar image's probabilities towards chance, since calibration does not cover
    it.
    """
    return chance + TRUST * (probabilities - chance)
