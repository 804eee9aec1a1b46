"""Store strokes and masks as PNG files of class ids, with 0 where nothing is painted.

In memory, a class is its position in the page's list, from 1. The first is the background.
"""

import io
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageColor

from visionstruct.datasets.files.text import UnusableFile
from visionstruct.datasets.images.source import ImageSource
from visionstruct.datasets.labelling.folder import DOCUMENTS, LabelFolder, State
from visionstruct.datasets.labelling.settings import Settings
from visionstruct.datasets.masks.convention import MaskConvention
from visionstruct.datasets.masks.mask import FileMask, Mask
from visionstruct.datasets.masks.strokes import check_stroke_size
from visionstruct.datasets.records import Sample

STROKES, MASKS, OBJECTS = "strokes", "masks", "objects"
DRAFTS = "drafts"  # masks that were reopened


@dataclass(frozen=True, eq=False)
class PaintedMask(Mask):
    source: Mask
    # The page's value for each source value; None if they are the same.
    places: dict[int, int] | None
    convention: MaskConvention
    sparse: bool
    objects: Mask | None = None
    lookup: np.ndarray | None = None  # the page's value for each id, where they differ

    @property
    def is_strokes(self) -> bool:
        return self.sparse

    def values(self) -> np.ndarray:
        if self.places is None:
            return (
                self.source.values() if self.lookup is None else self.lookup[self.source.values()]
            )
        labels = self.source.labels()
        values = np.zeros(labels.shape, np.uint8)
        for own, value in self.places.items():
            values[labels == own] = value
        return values

    def instances(self) -> np.ndarray | None:
        if self.places is not None:
            return self.source.instances()
        return (
            self.objects.values().astype(np.int32) * (self.values() > 1) if self.objects else None
        )


def file_name(kind: str, image: str) -> str:
    return f"{kind}/{image}.{'npz' if kind == DOCUMENTS else 'png'}"


def files_of(image: str) -> list[str]:
    return [file_name(kind, image) for kind in (DOCUMENTS, STROKES, DRAFTS, OBJECTS, MASKS)]


def state(folder: LabelFolder, image: str) -> State | None:
    if folder.has(file_name(MASKS, image)):
        return "done"
    return "started" if folder.has(file_name(STROKES, image)) else None


def states(folder: LabelFolder) -> dict[str, State]:
    started: dict[str, State] = dict.fromkeys(folder.images_in(STROKES, ".png"), "started")
    return started | dict.fromkeys(folder.images_in(MASKS, ".png"), "done")


def read(folder: LabelFolder, settings: Settings, image: ImageSource) -> Sample:
    mask = painted(folder, settings, image, MASKS) or painted(folder, settings, image, STROKES)
    if not mask:
        raise UnusableFile(folder.path / file_name(STROKES, image.name), "is gone")
    return Sample(image, mask=mask)


def painted(
    folder: LabelFolder, settings: Settings, image: ImageSource, kind: str
) -> PaintedMask | None:
    """Read the image's strokes, its mask or its draft."""
    source, objects = (
        FileMask((path,), MaskConvention()) if path.is_file() else None
        for path in (folder.path / file_name(own, image.name) for own in (kind, OBJECTS))
    )
    if not source:
        return None
    values, sparse = source.values(), kind == STROKES
    check_stroke_size(source.paths[0], values.shape[::-1], image.size)
    if values.max() > settings.last_id:
        raise UnusableFile(source.paths[0], f"holds {values.max()}, which is none of the classes")
    lookup = places_of_ids(settings, removed=0 if sparse else 1)
    same = np.array_equal(lookup, np.arange(len(lookup)))
    own = None if sparse else objects, None if same else lookup
    return PaintedMask(source, None, _convention(settings), sparse, *own)


def places_of_ids(settings: Settings, removed: int) -> np.ndarray:
    """Return the page's value for each class id. A removed class gets the value `removed`."""
    found = map(settings.by_id, range(1, settings.last_id + 1))
    places = [settings.classes.index(one) + 1 if one else removed for one in found]
    return np.array([0, *places], np.uint8)


def adopted(sample: Sample, settings: Settings) -> Sample:
    """Convert another tool's mask to the page's values."""
    assert isinstance(sample.mask, Mask)
    sparse = bool(settings.reading.get("strokes"))
    known = {one.name: n for n, one in enumerate(settings.classes, 1)} | {None: int(not sparse)}
    places = {
        value: known[new]
        for value, name in sample.mask.legend.items()
        if (new := settings.adopted(name)) in known
    }
    return Sample(
        sample.image, mask=PaintedMask(sample.mask, places, _convention(settings), sparse)
    )


def encoded(values: np.ndarray, settings: Settings | None = None) -> bytes:
    """Encode a PNG: with `settings`, of class ids in their colours; otherwise of
    objects' numbers."""
    picture, buffer = Image.fromarray(values), io.BytesIO()
    if settings:
        ids, palette = [0, *settings.ids.values()], np.zeros((256, 3), np.uint8)
        if ids != list(range(len(ids))):
            picture = picture.point(ids + [0] * (256 - len(ids)))
        palette[ids[1:]] = [ImageColor.getrgb(one.colour) for one in settings.classes]
        picture.putpalette(palette.tobytes())
    picture.save(buffer, "PNG", compress_level=1, bits=8 if settings else 16)
    return buffer.getvalue()


def moved(content: bytes, image: str) -> bytes:
    return content


def _convention(settings: Settings) -> MaskConvention:
    legend = {value: one.name for value, one in enumerate(settings.classes, 1)}
    return MaskConvention(
        tuple(legend)[1:],
        (0,),
        numbered=settings.objects,
        legend=legend if len(legend) > 2 else None,
    )
