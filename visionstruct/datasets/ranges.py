"""Learning the intensity ranges of a data set, and holding new images to them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from visionstruct.datasets.bands import PHOTO, Bands
from visionstruct.datasets.images import ImageSource
from visionstruct.datasets.intensities import Intensities
from visionstruct.errors import DataError, OptionError

Channels = str | int | Sequence[str | int] | None

_ODD_IMAGES = 2  # the percentage of images whose range may lie beyond the data set's, at each end
_FAR = 2.0  # an image is far outside when it passes the range by so many times its width
_FAINT = 1 / 16  # or when no channel spans this share of it


def learn_intensities(
    images: Sequence[ImageSource], channels: Channels = None
) -> Intensities | None:
    """None where the images are ordinary photographs, to be read whole."""
    all_bands = [image.bands for image in images]
    wanted = _words(channels)
    if not wanted and _are_photos(all_bands):
        return None
    usual = _usual(all_bands)
    alpha = 2 * sum(bands.alpha for bands in all_bands) > len(images)
    keep_alpha = not alpha or bool({"all", "alpha", str(len(usual.names))} & set(wanted))
    names = usual.names if keep_alpha else usual.names[: usual.opaque]
    mixed = {bands.opaque for bands in all_bands} == {1, 3}
    fractions = usual.white == 1 and all(isinstance(i.content, np.ndarray) for i in images)
    lenient = len(names) in (1, 3) and (mixed or fractions or usual.is_photo)
    if mixed and len(names) == 1:
        names = PHOTO.names
    picks = _picks(wanted, names)
    found = Intensities(names, picks, (), (), usual.dtype, usual.white, lenient)
    if not usual.white or any(b.dtype == usual.dtype and not b.white for b in all_bands):
        found = replace(found, white=None)
    _refuse_other_channels(images, found, "most of the images have")
    ends = np.array([_ends(bands, found) for bands in all_bands])
    low = np.percentile(ends[:, 0], _ODD_IMAGES, axis=0, method="lower")
    high = np.percentile(ends[:, 1], 100 - _ODD_IMAGES, axis=0, method="higher")
    high = np.where(high > low, high, np.maximum(ends[:, 1].max(axis=0), low + 1))
    return replace(found, low=tuple(low.tolist()), high=tuple(high.tolist()))


def conformed(images: Sequence[ImageSource], intensities: Intensities | None) -> list[ImageSource]:
    """The images as a model with these intensities reads them."""
    _refuse_other_channels(images, intensities, "the model was trained on")
    return [image.read_as(intensities) for image in images]


def range_warning(images: Sequence[ImageSource], intensities: Intensities | None) -> str | None:
    """What to say of images whose values are far from those that the model was trained on."""
    odd = [image for image in images if _is_far(image.bands, intensities)]
    if not odd:
        return None
    bands = odd[0].bands
    known = intensities.describe() if intensities else "photographs that fill their type's range"
    return (
        f"{len(odd)} of {len(images)} images lie far outside the intensity range of the training "
        f"images, so their predictions may be poor: {odd[0].name} holds {min(bands.low):.5g} to "
        f"{max(bands.high):.5g} ({bands.dtype}), and the model knows {known}"
    )


def displayable(image: ImageSource) -> ImageSource:
    """For a picture of an image that no model or data set has given a range."""
    return image if image.intensities else image.read_as(learn_intensities([image]))


def _are_photos(all_bands: Sequence[Bands]) -> bool:
    """A second or fourth channel is transparency in all the images or in none."""
    extra = [bands for bands in all_bands if len(bands.names) in (2, 4)]
    shallow = all(bands.eight_bit and len(bands.names) <= 4 for bands in all_bands)
    return shallow and 2 * sum(bands.alpha for bands in extra) >= len(extra)


def _usual(all_bands: Sequence[Bands]) -> Bands:
    deep = [bands for bands in all_bands if not bands.is_photo] or all_bands
    kinds = Counter((len(bands.names), bands.dtype) for bands in deep)
    return max(deep, key=lambda bands: (kinds[len(bands.names), bands.dtype], bands.alpha))


def _words(channels: Channels) -> list[str]:
    items = () if channels is None else np.ravel(channels)
    return [word.strip() for item in items for word in str(item).split(",")]


def _picks(wanted: list[str], names: tuple[str, ...]) -> tuple[int, ...]:
    if wanted in ([], ["all"]):
        return tuple(range(len(names)))
    known = {name.casefold(): n for n, name in enumerate(names) if name}
    known |= {str(n + 1): n for n in range(len(names))}
    if unknown := [word for word in wanted if word.casefold() not in known]:
        named = f" or their names ({', '.join(names)})" if all(names) else ""
        raise OptionError(
            f"--channels takes numbers from 1 to {len(names)}{named} for these images; "
            f"got {unknown[0]!r}"
        )
    return tuple(dict.fromkeys(known[word.casefold()] for word in wanted))


def _ends(bands: Bands, intensities: Intensities) -> np.ndarray:
    """The image's low and high value in each picked channel, in the model's units."""
    ends = np.array([bands.low, bands.high], float) * intensities.gain(bands)
    sources = [intensities.sources(bands, pick) for pick in intensities.picks]
    return np.array([ends[:, some].mean(axis=1) for some in sources]).T


def _refuse_other_channels(
    images: Sequence[ImageSource], intensities: Intensities | None, others: str
) -> None:
    odd = [image for image in images if not _fits(image, intensities)]
    if odd:
        listing = "".join(f"\n  {i.name}: has {_counted(len(i.bands.names))}" for i in odd[:20])
        expected = _counted(len(intensities.names)) if intensities else "grey or RGB pictures"
        raise DataError(f"{others} {expected}, but {len(odd)} have other channels:{listing}")


def _fits(image: ImageSource, intensities: Intensities | None) -> bool:
    bands = image.bands
    if intensities:
        return intensities.fits(bands)
    transparent = bands.eight_bit or isinstance(image.content, np.ndarray)
    return bands.opaque in (1, 3) or (transparent and len(bands.names) in (2, 4))


def _counted(count: int) -> str:
    return f"{count} channel{'s' * (count != 1)}"


def _is_far(bands: Bands, intensities: Intensities | None) -> bool:
    if intensities is None:
        return not bands.is_photo and max(bands.high) < _FAINT * (bands.white or 65535)
    width = np.subtract(intensities.high, intensities.low)
    low, high = (_ends(bands, intensities) - intensities.low) / width
    outside = (high > 1 + _FAR) | (low < -_FAR) | (low > 1.25) | (high < -0.25)
    # An image with no object is faint too, but its values are still the usual ground's.
    faint = high - low < _FAINT**2
    return bool(outside.any() or faint.all())
