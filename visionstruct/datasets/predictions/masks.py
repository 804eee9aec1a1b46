"""Write and read predicted masks, as a folder of PNG files."""

import io
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from visionstruct.datasets.files.names import without_image_suffix
from visionstruct.datasets.files.outputs import Outputs
from visionstruct.datasets.files.pairing import pair
from visionstruct.datasets.files.text import UnusableFile
from visionstruct.datasets.files.tree import File, images_among, list_files, split_of
from visionstruct.datasets.images.source import ImageSource
from visionstruct.datasets.masks.convention import MaskConvention, decide
from visionstruct.datasets.masks.mask import FileMask, Mask, MaskFiles, check_mask_size
from visionstruct.datasets.masks.survey import Survey
from visionstruct.datasets.masks.values import COLOUR, value_name
from visionstruct.datasets.oddities import Oddities
from visionstruct.datasets.predictions.naming import (
    match_names,
    output_stems,
    require_every_image,
    sample_index,
)
from visionstruct.datasets.records import Dataset
from visionstruct.errors import DataError

FOLDER_NAME = "masks"


class PngFolder:
    """A folder with a PNG for each image. It refuses to replace files that the user has edited."""

    def __init__(self, out: Path, name: str, images: Sequence[ImageSource]) -> None:
        self.path, self._outputs = out / name, Outputs(out)
        self._names = [f"{name}/{stem}.png" for stem in output_stems(images)]
        self._outputs.check(self._names)

    def write(self, place: int, pixels: np.ndarray) -> Path:
        """Write the PNG of `images[place]`: uint8 grey or RGB, or uint16 grey."""
        return self._outputs.write(self._names[place], png_bytes(pixels))


def png_bytes(pixels: np.ndarray) -> bytes:
    Image.fromarray(pixels).save(content := io.BytesIO(), "PNG")
    return content.getvalue()


def figure_pixels(mask: np.ndarray) -> np.ndarray:
    return (mask != 0) * np.uint8(255)


def class_pixels(labels: np.ndarray, legend: Collection[int]) -> np.ndarray:
    """Encode class values in the data's own form: colours, 16 bits or 8 bits."""
    if max(legend) < COLOUR:
        return labels.astype(np.uint8 if max(legend) < 256 else np.uint16)
    rgb = np.where(labels >= COLOUR, labels - COLOUR, labels.astype(np.int32) * 0x010101)
    return np.stack([(rgb >> shift & 0xFF).astype(np.uint8) for shift in (16, 8, 0)], axis=2)


def read_masks(path: Path, dataset: Dataset, notes: list[str] | None = None) -> list[Mask]:
    """Read a predicted mask for each image in the data, with the data's classes if it has them.

    Adds to `notes` what was ignored.
    """
    folder = path / FOLDER_NAME if (path / FOLDER_NAME).is_dir() else path
    oddities, notes = Oddities(), [] if notes is None else notes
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
    notes += oddities.notes()
    truth = dataset.samples[0].mask
    known = truth.convention if isinstance(truth, Mask) else MaskConvention()
    choose = _with_classes if known.legend else _with_figure
    convention = choose(files.survey, known, folder, notes)
    return [FileMask((file,), convention) for file in paths]


def _with_figure(
    survey: Survey, truth: MaskConvention, folder: Path, notes: list[str]
) -> MaskConvention:
    values = survey.pixels.keys()
    binary = survey.soft or values <= {0, 255} or values <= {0, 1} or values == {0, 1, 255}
    if not binary and survey.shaded:
        convention = MaskConvention(soft=True)
    elif truth.foreground and not binary and (len(values) > 2 or truth.foreground != (0,)):
        convention = MaskConvention(truth.foreground)
    else:
        try:
            convention = decide(survey, void=["none"])
        except DataError as error:
            cause = f"its masks hold {survey.listing()}, but the background must be 0"
            raise UnusableFile(folder, cause) from error
    if len(values) > 2 or convention.foreground:
        notes.append(f"predicted masks: {convention.describe({})}")
    return convention


def _with_classes(
    survey: Survey, truth: MaskConvention, folder: Path, notes: list[str]
) -> MaskConvention:
    legend, values = truth.legend or {}, survey.pixels.keys() - {0}
    if values and not values & legend.keys() and (truth.rest is None or values == {255}):
        known = ", ".join(map(value_name, list(legend)[:12]))
        raise UnusableFile(
            folder, f"its masks hold {survey.listing()}, but the classes are {known}"
        )
    unknown = sorted(survey.pixels.keys() - legend.keys())
    if unknown and truth.rest is None and not survey.soft:
        listed = ", ".join(map(value_name, unknown[:12]))
        notes.append(f"predicted values that are no class of the data: {listed}")
    return replace(truth, soft=survey.soft, numbered=False)


def _match(
    masks: Sequence[File], dataset: Dataset, folder: Path, oddities: Oddities
) -> dict[int, File]:
    by_name = {without_image_suffix(mask.name): mask for mask in masks}
    if twin := next((m for m in masks if by_name[without_image_suffix(m.name)] != m), None):
        other = by_name[without_image_suffix(twin.name)]
        raise UnusableFile(folder, f"{twin.name} and {other.name} are masks of one image; keep one")
    index = sample_index(dataset)
    theirs = {split_of(mask.folders) for mask in masks}
    other_split = dataset.split and not theirs & {None, dataset.split}
    if masks and not other_split and not any(index.find(name)[0] for name in by_name):
        # Another tool may name its predictions like true masks: a_mask.png, mask-7.png.
        images = [File(Path(sample.image.name), sample.image.name) for sample in dataset.samples]
        partners = pair(images, masks, loosely=True).partners
        if partners:
            for image, mask in partners.items():
                oddities.add("masks paired by part of their name", f"{mask.name} for {image.name}")
            return {n: partners[image] for n, image in enumerate(images) if image in partners}
    places = match_names(by_name, dataset, folder, oddities)
    return {place: by_name[name] for name, place in places.items()}
