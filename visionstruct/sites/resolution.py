"""How finely an image is labelled, and the tiles in which a large one is seen."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise, product
from typing import NamedTuple

from visionstruct.features.grids import Shape
from visionstruct.features.views import View
from visionstruct.persistence.archive import storable

TILE = 768  # the most sites along a tile's side; its features take about 400 MB
TILES_AT_ONCE = 2  # the limit, whatever the number of cores, to bound the memory
SMALL_TILE = 320  # for a backbone, whose tokens are then finer, and for terms that need more memory
MARGIN = 64  # sites that a tile sees beyond those that it labels
# The finest grid that gets scene features, which cost too much beyond it.
LARGEST_OBJECT_CENTRIC = 192

_ALIGNMENT = 16  # tiles start at multiples of this, so that their pyramids align

Region = tuple[slice, slice]


class Tile(NamedTuple):
    view: View
    place: Region  # the sites that it labels, in the image's grid
    pixels: Region  # the same in the image's pixels
    own_pixels: Region  # the same in its window's pixels


@storable("resolution/1")
@dataclass(frozen=True)
class Resolution:
    """Either `grid` sites along the longer side of any image, or a site every `stride` pixels."""

    grid: int | None
    stride: int = 1
    tile: int = TILE
    margin: int = MARGIN

    @property
    def object_centric(self) -> bool:
        """Whether a picture is seen as one scene."""
        return bool(self.grid and self.grid <= LARGEST_OBJECT_CENTRIC)

    def describe(self) -> str:
        if self.grid:
            return f"{self.grid} sites along the longer side"
        return "full resolution" if self.stride == 1 else f"a site every {self.stride} pixels"

    def scaled(self, view: View) -> View:
        return view if self.grid else replace(view, scale=1 / self.stride)

    def shape(self, view: View) -> Shape:
        """Return the grid's shape for a view that `scaled` or `tiles` gave."""
        return view.grid(self.grid) if self.grid else (view.size[1], view.size[0])

    def tiles(self, view: View) -> Iterator[Tile]:
        """Cut a whole image into tiles, which together label each site once."""
        view = self.scaled(view)
        rows, columns = self.shape(view)
        if self.grid or max(rows, columns) <= self.tile:
            yield Tile(view, *[(slice(None), slice(None))] * 3)
            return
        width, height = view.image.size
        for down, across in product(self._spans(rows, height), self._spans(columns, width)):
            window = across.first, down.first, across.end, down.end
            yield Tile(replace(view, window=window), *zip(down[2:], across[2:], strict=True))

    def _spans(self, sites: int, pixels: int) -> Iterator["_Span"]:
        count = -(-sites // self.tile)
        cuts = [sites * n // count // _ALIGNMENT * _ALIGNMENT for n in range(count)]
        for start, stop in pairwise([*cuts, sites]):
            first, own = max(start - self.margin, 0) * self.stride, start * self.stride
            own_end, end = (
                pixels if n >= sites else n * self.stride for n in (stop, stop + self.margin)
            )
            yield _Span(
                first,
                end,
                slice(start, stop),
                slice(own, own_end),
                slice(own - first, own_end - first),
            )


class _Span(NamedTuple):
    """A tile along one axis."""

    first: int  # the first pixel of its window
    end: int
    place: slice
    pixels: slice
    own_pixels: slice
