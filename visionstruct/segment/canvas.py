"""An image that is open in the labelling page: its strokes, its mask and its objects.

The maps hold the page's values: 0 for none, 1 for the ground, and n for the nth class.
"""

import io
import json
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import partial

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from visionstruct.errors import DataError
from visionstruct.features.views import View
from visionstruct.segment.corrections import Mendable
from visionstruct.segment.objects import (
    EIGHT_NEIGHBOURS,
    carried_over,
    compacted,
    following_strokes,
    number_objects,
    seeded,
    stroke_numbers,
)
from visionstruct.sites.resolution import Region

WIDEST_BRUSH = 1000  # the largest radius, in pixels
_MAPS = "labels", "margins", "interiors", "objects"
_LAST_NUMBER = 60_000  # objects are renumbered beyond this, since their file has 16 bits


@dataclass(frozen=True, eq=False)
class MaskProposal:
    """A model's mask, with all that correcting it needs, so that it outlives the model."""

    id: str
    model: str
    picture: str  # the digest of the image's file
    site: float
    object_centric: bool
    labels: np.ndarray  # class ids
    margins: np.ndarray
    interiors: np.ndarray | None = None
    objects: np.ndarray | None = None  # None if each connected region is an object

    def encoded(self) -> bytes:
        """Encode the proposal as an npz file, with faster compression than NumPy's writer has."""
        about = {name: value for name, value in vars(self).items() if name not in _MAPS}
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            archive.writestr("about.json", json.dumps(about))
            for name in (name for name in _MAPS if getattr(self, name) is not None):
                with archive.open(f"{name}.npy", "w") as member:
                    np.save(member, getattr(self, name))
        return buffer.getvalue()

    @classmethod
    def decoded(cls, content: bytes) -> "MaskProposal":
        with np.load(io.BytesIO(content)) as archive:
            stated = json.loads(archive["about.json"])
            about = {own.name: stated[own.name] for own in fields(cls) if own.name not in _MAPS}
            return cls(**about, **{name: archive[name] for name in _MAPS if name in archive})


class Canvas:
    """The mask and the strokes of one image in the labelling page.

    Its mask is either whole, and painted exactly, or a proposal that follows the strokes.
    """

    def __init__(self, strokes: np.ndarray, classes: int) -> None:
        self.strokes, self.things = strokes, range(2, classes + 1)
        self.mask, self.whole = np.zeros_like(strokes), False
        self.proposal: MaskProposal | None = None
        self.objects: np.ndarray | None = None  # object numbers, which may have gaps
        self._numbers: set[int] = set()
        self._mendable: Mendable | None = None

    @property
    def count(self) -> int | None:
        return None if self.objects is None else len(self._numbers)

    def take_whole(self, mask: np.ndarray, objects: np.ndarray | None, numbered: bool) -> None:
        self.mask, self.whole, self.proposal, self._mendable = mask, True, None, None
        if objects is None and numbered:
            objects = number_objects(mask, self.things)[0]
        self._set_objects(objects)

    def follow(
        self, proposal: MaskProposal, places: np.ndarray, view: View, numbered: bool
    ) -> None:
        """Show a proposal, corrected by the strokes. `places` has the page's value for each id."""
        labels, whole = places[proposal.labels], np.s_[0 : len(self.mask), 0 : len(self.mask.T)]
        self.proposal, self.whole, self.mask = proposal, False, labels.copy()
        self._mendable = Mendable(
            view, labels, proposal.margins, proposal.site, proposal.object_centric
        )
        self._mendable.mend(self.mask, self.strokes, whole, unpainted=0)
        self._set_objects(self._split(whole, np.array(True)) if numbered else None)

    def paint(self, points: object, radius: float, value: int) -> None:
        """Apply one stroke. A value of 0 erases strokes or, on a whole mask, paints ground."""
        region, brush = _brushed(points, radius, self.mask.shape)
        self.strokes[region][brush] = value or self.whole
        if self.whole:
            adds = bool((self.mask[region][brush] != (value or 1)).any())
            self.mask[region][brush] = value or 1
            self._renumber(region, partial(self._painted, region, brush, adds))
        elif self._mendable:
            reach = _grown(region, self._mendable.reach, self.mask.shape)
            before = self.mask[reach].copy()
            self._mendable.mend(self.mask, self.strokes, region, unpainted=0)
            changed = self.mask[reach] != before
            changed[_within(region, reach)] = True
            for box in ndimage.find_objects(changed.view(np.uint8)):
                self._renumber(_within(box, reach, -1), self._split)

    def _renumber(self, changed: Region, fresh: Callable[[Region, np.ndarray], np.ndarray]) -> None:
        """Number the objects again in the regions that reach `changed`, and nowhere else."""
        if self.objects is None:
            return
        shape, margin = self.mask.shape, 32
        while True:
            window = _grown(changed, margin, shape)
            parts = ndimage.label(
                (self.mask[window] > 1) | (self.objects[window] > 0), EIGHT_NEIGHBOURS
            )[0]
            inside = np.isin(parts, parts[_within(_grown(changed, 1, shape), window)]) & (parts > 0)
            boxes = [
                _within(box, window, -1) for box in ndimage.find_objects(inside.view(np.uint8))
            ]
            if all(_holds(window, _grown(box, 1, shape)) for box in boxes):
                break
            margin *= 4
        numbers, last = fresh(window, inside)[inside], max(self._numbers, default=0)
        numbers = np.where(numbers > 0, numbers + last, 0)
        self._numbers -= set(np.unique(self.objects[window][inside]).tolist())
        self._numbers |= set(np.unique(numbers).tolist()) - {0}
        self.objects[window][inside] = numbers
        if max(self._numbers, default=0) > _LAST_NUMBER:
            self._set_objects(self.objects)

    def _split(self, window: Region, inside: np.ndarray) -> np.ndarray:
        """Number a proposal's objects: as the model split them, then as the strokes say."""
        assert self.proposal and self._mendable
        mask, interiors = self.mask[window] * inside, self.proposal.interiors
        interiors = None if interiors is None else interiors[window]
        right = mask == self._mendable.labels[window]
        if self.proposal.objects is None:
            numbers = number_objects(mask, self.things)[0]
        else:
            numbers = carried_over(self.proposal.objects[window], right, mask, self.things)
        return following_strokes(
            numbers, self.strokes[window] * inside, self.things, right, interiors
        )

    def _painted(
        self, region: Region, brush: np.ndarray, adds: bool, window: Region, inside: np.ndarray
    ) -> np.ndarray:
        """Number the objects of a whole mask after a stroke.

        New paint joins the object that it touches. A stroke across several objects joins them, and
        a second dab in one splits it.
        """
        assert self.objects is not None
        mask = self.mask[window] * inside
        old = self.objects[window] * (mask > 1)
        crossed = np.setdiff1d(old[_within(region, window)][brush], [0])
        old[np.isin(old, crossed)] = crossed[0] if len(crossed) else 0
        numbers = seeded(number_objects(mask, self.things)[0], old)
        if len(crossed) == 1 and not adds:
            painted = (self.strokes[window] > 1) & (old == crossed[0])
            numbers = seeded(numbers, stroke_numbers(painted))
        return numbers

    def _set_objects(self, objects: np.ndarray | None) -> None:
        self.objects = None if objects is None else compacted(objects)
        self._numbers = set() if self.objects is None else set(range(1, self.objects.max() + 1))


def _grown(region: Region, margin: int, shape: tuple[int, ...]) -> Region:
    rows, columns = (
        slice(max(span.start - margin, 0), min(span.stop + margin, length))
        for span, length in zip(region, shape, strict=True)
    )
    return rows, columns


def _within(region: Region, window: Region, way: int = 1) -> Region:
    """Convert a region from image to window coordinates or, with a `way` of -1, back."""
    rows, columns = (
        slice(span.start - way * frame.start, span.stop - way * frame.start)
        for span, frame in zip(region, window, strict=True)
    )
    return rows, columns


def _holds(window: Region, region: Region) -> bool:
    return all(a.start <= b.start and b.stop <= a.stop for a, b in zip(window, region, strict=True))


def _brushed(points: object, radius: float, shape: tuple[int, ...]) -> tuple[Region, np.ndarray]:
    """Return the box that a stroke touches, and the stroke's mask within it."""
    path = np.array(points, float).reshape(-1, 2)
    if not (len(path) and np.abs(path).max() < 1e6 and 0 < radius <= WIDEST_BRUSH):
        raise DataError(f"a stroke needs points, and a radius up to {WIDEST_BRUSH}")
    path, reach = np.floor(path).astype(int), int(radius)
    low = np.clip(path.min(axis=0) - reach, 0, shape[::-1])
    high = np.clip(path.max(axis=0) + reach + 1, 0, shape[::-1])
    picture = Image.new("1", tuple((high - low).tolist()))
    pen, path = ImageDraw.Draw(picture), path - low
    pen.line(path.ravel().tolist(), 1, 2 * reach + 1)
    pen.point(path.ravel().tolist(), 1)
    for x, y in path.tolist():
        pen.ellipse((x - reach, y - reach, x + reach, y + reach), 1)
    region = slice(low[1], high[1]), slice(low[0], high[0])
    return region, np.asarray(picture, bool).reshape(tuple(high - low)[::-1])
