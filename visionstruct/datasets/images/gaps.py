"""Find the pixels that hold no data: transparent, no-data, or outside a scan."""

import zlib
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

_FRINGE = 2  # pixels over which an edge fades to transparent
_SMALLEST_MARGIN = 0.01  # as a share of the image
_LONGEST_RIM = 0.25  # as a share of the scanned pixels; scattered specks on black have more
_SHARP_RIM = 0.7  # as a share of the scan's level; an object on black fades out instead


@dataclass(frozen=True)
class Gaps:
    """A boolean map of missing pixels. It is compressed, since every image of a set holds one."""

    shape: tuple[int, int]
    packed: bytes

    @lru_cache(maxsize=1)  # noqa: B019 (the tiles of one image ask in turn)
    def read(self) -> np.ndarray:
        bits = np.unpackbits(np.frombuffer(zlib.decompress(self.packed), np.uint8))
        return bits[: self.shape[0] * self.shape[1]].reshape(self.shape).view(bool)


def gaps_of(*maps: np.ndarray | None) -> Gaps | None:
    """Return the union of the boolean maps, or None if it is empty."""
    if not (found := [one for one in maps if one is not None and one.any()]):
        return None
    return Gaps(found[0].shape, zlib.compress(np.packbits(np.logical_or.reduce(found)).data, 1))


def transparent(alpha: np.ndarray) -> np.ndarray | None:
    """Find the transparent pixels, and the partly transparent ones beside them."""
    if alpha.all():
        return None
    from scipy.ndimage import binary_dilation

    return (alpha == 0) | (binary_dilation(alpha == 0, iterations=_FRINGE) & (alpha < alpha.max()))


def zero_margin(values: np.ndarray) -> np.ndarray | None:
    """Find the margin of zeros that a scanner or a stitcher leaves around a scan.

    `values` is (rows, columns, bands). The margin reaches the image's edge, and ends in a sharp
    step up to a noisy scan that has no zeros of its own.
    """
    if all(side.any(axis=-1).all() for side in (values[[0, -1]], values[:, [0, -1]])):
        return None
    from scipy import ndimage

    zeros = ~values.any(axis=2)
    pieces = ndimage.label(zeros)[0]
    outer = np.unique(np.concatenate([*pieces[[0, -1]], *pieces.T[[0, -1]]]))
    margin = np.isin(pieces, outer[outer > 0])
    rim, scan = ndimage.binary_dilation(margin) & ~margin, ~margin
    if margin.mean() < _SMALLEST_MARGIN or not 0 < rim.sum() < _LONGEST_RIM * scan.sum():
        return None
    edge, inside = (np.nanmax(values[where], axis=1) for where in (rim, scan))
    low, middle = np.nanpercentile(inside[:: len(inside) // 100_000 + 1], (1, 25))
    sharp = np.nanmedian(edge) >= _SHARP_RIM * middle and np.nanpercentile(edge, 10) != 1
    return margin if sharp and low > 0 and np.nanmax(inside) > low else None
