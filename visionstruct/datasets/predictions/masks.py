"""Predicted masks, as a folder of PNG files."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from visionstruct.datasets.decoding import opened
from visionstruct.datasets.images import ImageSource
from visionstruct.datasets.mask_convention import decide
from visionstruct.datasets.masks import FileMask, MaskFiles, check_mask_size
from visionstruct.datasets.names import without_image_suffix
from visionstruct.datasets.oddities import Oddities
from visionstruct.datasets.pairing import pair
from visionstruct.datasets.predictions.naming import (
    MAKER,
    match_names,
    output_stems,
    refuse_to_overwrite,
    require_every_image,
    sample_index,
)
from visionstruct.datasets.records import Dataset, MaskSource
from visionstruct.datasets.text import UnusableFile
from visionstruct.datasets.tree import File, images_among, list_files
from visionstruct.errors import DataError
from visionstruct.files import atomic_write

FOLDER_NAME = "masks"


def write_masks(out: Path, images: Sequence[ImageSource], masks: Iterable[np.ndarray]) -> Path:
    """Write each mask as 0 and 255, and return their folder."""
    paths = [out / FOLDER_NAME / f"{stem}.png" for stem in output_stems(images)]
    refuse_to_overwrite(paths, _is_ours)
    mark = PngInfo()
    mark.add_text("Software", MAKER)
    for path, mask in zip(paths, masks, strict=True):
        with atomic_write(path, durable=False) as stream:
            Image.fromarray((mask != 0) * np.uint8(255)).save(stream, "PNG", pnginfo=mark)
    return out / FOLDER_NAME


def _is_ours(path: Path) -> bool:
    try:
        with opened(path, path) as picture:
            return picture.info.get("Software") == MAKER
    except UnusableFile:
        return True  # nothing is lost with a broken file


def read_masks(path: Path, dataset: Dataset, notes: list[str] | None = None) -> list[MaskSource]:
    """A mask for each of the data's images. What was ignored is added to `notes`."""
    folder = path / FOLDER_NAME if (path / FOLDER_NAME).is_dir() else path
    oddities = Oddities()
    by_sample = _match(images_among(list_files(folder)), dataset, folder, oddities)
    require_every_image(by_sample, dataset, folder)
    paths = [by_sample[place].path for place in range(len(dataset.samples))]
    files, faults = MaskFiles(paths), []
    for file, sample in zip(paths, dataset.samples, strict=True):
        try:
            check_mask_size(file, files.size(file), sample.image.size, oddities)
        except UnusableFile as fault:
            faults.append(f"\n  {fault}")
    if faults:
        raise DataError(f"{folder} has unusable masks:{''.join(faults)}")
    try:
        convention = decide(files.survey, void=["none"])
    except DataError as error:
        cause = f"its masks hold {files.survey.listing()}, but the background must be 0"
        raise UnusableFile(folder, cause) from error
    if notes is not None:
        notes += oddities.notes()
        if len(files.survey.pixels) > 2:
            notes.append(f"predicted masks: {convention.describe({})}")
    return [FileMask(file, convention) for file in paths]


def _match(
    masks: Sequence[File], dataset: Dataset, folder: Path, oddities: Oddities
) -> dict[int, File]:
    by_name = {without_image_suffix(mask.name): mask for mask in masks}
    index = sample_index(dataset)
    if masks and not any(index.find(name)[0] for name in by_name):
        # Another tool may name them as true masks are named: a_mask.png, mask-7.png.
        images = [File(Path(sample.image.name), sample.image.name) for sample in dataset.samples]
        partners = pair(images, masks, loosely=True).partners
        if partners:
            for image, mask in partners.items():
                oddities.add("masks paired by part of their name", f"{mask.name} for {image.name}")
            return {n: partners[image] for n, image in enumerate(images) if image in partners}
    places = match_names(by_name, dataset, folder, oddities)
    return {place: by_name[name] for name, place in places.items()}
