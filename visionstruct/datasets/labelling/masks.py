"""Strokes and accepted masks: PNG files in which 0 is unpainted, and n the page's nth class."""

import io
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageColor

from visionstruct.datasets.files.text import UnusableFile
from visionstruct.datasets.images.source import ImageSource
from visionstruct.datasets.labelling.folder import LabelFolder, Settings, State
from visionstruct.datasets.masks.convention import MaskConvention
from visionstruct.datasets.masks.mask import FileMask, Mask
from visionstruct.datasets.masks.strokes import check_stroke_size
from visionstruct.datasets.records import Sample

STROKES, MASKS, OBJECTS = "strokes", "masks", "objects"


@dataclass(frozen=True, eq=False)
class PaintedMask(Mask):
    source: Mask
    places: dict[int, int] | None  # the page's value for each of the source's; None if it has those
    convention: MaskConvention
    sparse: bool
    objects: Mask | None = None

    def values(self) -> np.ndarray:
        if self.places is None:
            return self.source.values()
        labels = self.source.labels()
        values = np.zeros(labels.shape, np.uint8)
        for own, value in self.places.items():
            values[labels == own] = value
        return values

    def instances(self) -> np.ndarray | None:
        if self.places is not None:
            return self.source.instances()
        return self.objects.values().astype(np.int32) if self.objects else None


def file_name(kind: str, image: str) -> str:
    return f"{kind}/{image}.png"


def states(folder: LabelFolder) -> dict[str, State]:
    started: dict[str, State] = dict.fromkeys(folder.images_in(STROKES, ".png"), "started")
    return started | dict.fromkeys(folder.images_in(MASKS, ".png"), "done")


def read(folder: LabelFolder, settings: Settings, image: ImageSource) -> Sample:
    strokes, whole, objects = (
        FileMask((path,), MaskConvention()) if path.is_file() else None
        for path in (folder.path / file_name(k, image.name) for k in (STROKES, MASKS, OBJECTS))
    )
    source = whole or strokes
    assert source
    values = source.values()
    check_stroke_size(source.paths[0], values.shape[::-1], image.size)
    if values.max() > len(settings.classes):
        raise UnusableFile(source.paths[0], f"holds {values.max()}, which is none of the classes")
    mask = PaintedMask(source, None, _convention(settings), not whole, whole and objects)
    return Sample(image, mask=mask)


def adopted(sample: Sample, settings: Settings) -> Sample:
    """Another tool's mask, in the page's values."""
    assert isinstance(sample.mask, Mask)
    names = [one.name for one in settings.classes]
    places = {
        value: names.index(settings.named(name)) + 1
        for value, name in sample.mask.legend.items()
        if settings.named(name) in names
    }
    sparse = bool(settings.reading.get("strokes"))
    return Sample(
        sample.image, mask=PaintedMask(sample.mask, places, _convention(settings), sparse)
    )


def encoded(values: np.ndarray, settings: Settings | None = None) -> bytes:
    """With `settings`, in the classes' colours."""
    picture, buffer = Image.fromarray(values), io.BytesIO()
    if settings:
        colours = ["black", *(one.colour for one in settings.classes)]
        picture.putpalette([level for colour in colours for level in ImageColor.getrgb(colour)])
    picture.save(buffer, "PNG", compress_level=1, bits=8 if settings else 16)
    return buffer.getvalue()


def _convention(settings: Settings) -> MaskConvention:
    legend = {value: one.name for value, one in enumerate(settings.classes, 1)}
    return MaskConvention(
        tuple(legend)[1:],
        (0,),
        numbered=settings.objects,
        legend=legend if len(legend) > 2 else None,
    )
