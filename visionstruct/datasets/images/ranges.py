"""Learn the intensity ranges of a data set, and apply them to new images."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from visionstruct.datasets.images.bands import PHOTO, Bands
from visionstruct.datasets.images.intensities import Intensities
from visionstruct.datasets.images.source import ImageSource
from visionstruct.errors import DataError, OptionError

Channels = str | int | Sequence[str | int] | None

_ODD_IMAGES = 2  # the percentage of images whose range may lie beyond the data set's, at each end


def learn_intensities(
    images: Sequence[ImageSource], channels: Channels = None
) -> Intensities | None:
    """Learn each channel's range. Returns None for ordinary photographs, which need none."""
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
    by_name = any(not word.isdigit() and word != "all" for word in wanted) and not lenient
    namings = {frozenset(bands.places) for bands in all_bands if bands.places}
    if len(namings) > 1 and not (by_name or lenient):
        # Names that differ between files describe the files, not the channels.
        names = ("",) * len(names)
    found = Intensities(names, picks, (), (), usual.dtype, usual.white, lenient, by_name)
    if not usual.white or any(b.dtype == usual.dtype and not b.white for b in all_bands):
        found = replace(found, white=None)
    refuse_other_channels(images, found, "most of the images have")
    ends = np.array([own_range(bands, found) for bands in all_bands])
    if (holds_data := ends.any(axis=(1, 2))).any():  # a tile with no data at all measures as zeros
        ends = ends[holds_data]
    low = np.percentile(ends[:, 0], _ODD_IMAGES, axis=0, method="lower")
    high = np.percentile(ends[:, 1], 100 - _ODD_IMAGES, axis=0, method="higher")
    high = np.where(high > low, high, np.maximum(ends[:, 1].max(axis=0), low + 1))
    return found.between(low, high)


def conformed(images: Sequence[ImageSource], intensities: Intensities | None) -> list[ImageSource]:
    """Set the images to be read with these channels and ranges, or as photographs."""
    refuse_other_channels(images, intensities)
    return [image.read_as(intensities) for image in images]


def displayable(image: ImageSource) -> ImageSource:
    """Prepare an image for display: a photograph as it was taken, and deep data with a range."""
    if image.intensities:
        return image
    return image.changed(adjustment=None).read_as(learn_intensities([image]))


def _are_photos(all_bands: Sequence[Bands]) -> bool:
    """Check whether the images are 8-bit photographs, with or without transparency."""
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


def own_range(bands: Bands, intensities: Intensities) -> np.ndarray:
    """Return the image's low and high value in each picked channel, in the model's units."""
    ends = np.array([bands.low, bands.high], float) * intensities.gain(bands)
    sources = [intensities.sources(bands, pick) for pick in intensities.picks]
    return np.array([ends[:, some].mean(axis=1) for some in sources]).T


def refuse_other_channels(
    images: Sequence[ImageSource],
    intensities: Intensities | None,
    others: str = "the model was trained on",
) -> None:
    odd = [image for image in images if not _fits(image, intensities)]
    if odd:
        listing = "".join(f"\n  {i.name}: has {_counted(i.bands.names)}" for i in odd[:20])
        expected = _counted(intensities.names) if intensities else "grey or RGB pictures"
        if intensities and intensities.by_name:
            read = ", ".join(intensities.names[pick] for pick in intensities.picks)
            expected += f", with {read} found by name"
        raise DataError(f"{others} {expected}, but {len(odd)} have other channels:{listing}")


def _fits(image: ImageSource, intensities: Intensities | None) -> bool:
    bands = image.bands
    if intensities:
        nameless = not bands.places and not isinstance(image.content, np.ndarray)
        return intensities.fits(bands) and not (intensities.by_name and nameless)
    transparent = bands.eight_bit or isinstance(image.content, np.ndarray)
    return bands.opaque in (1, 3) or (transparent and len(bands.names) in (2, 4))


def _counted(names: Sequence[str]) -> str:
    named = f" ({', '.join(names)})" if all(names) else ""
    return f"{len(names)} channel{'s' * (len(names) != 1)}{named}"
