"""Where a GeoTIFF lies on the map."""

import io
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from visionstruct.datasets.images.decoding import read_start
from visionstruct.datasets.images.source import ImageSource
from visionstruct.datasets.images.tiff import is_tiff

_TAGS = 33550, 33922, 34264, 34735, 34736, 34737  # the model's three, then the keys' three
_PIXEL_IS_POINT, _USER_DEFINED = 2, 32767


class Georeference(NamedTuple):
    matrix: np.ndarray  # (2, 3): from x, y and 1, counted from the image's corner, to the map
    epsg: int | None
    tags: list[tuple[Any, ...]]

    def mapped(self, points: np.ndarray) -> np.ndarray:
        return points @ self.matrix[:, :2].T + self.matrix[:, 2]

    def encoded(self, pixels: np.ndarray) -> bytes:
        """A GeoTIFF of these pixels, in the same place."""
        import tifffile

        tifffile.imwrite(buffer := io.BytesIO(), pixels, compression="zlib", extratags=self.tags)
        return buffer.getvalue()


def georeference_of(image: ImageSource) -> Georeference | None:
    if not (isinstance(path := image.content, Path) and is_tiff(read_start(path, path))):
        return None
    import tifffile

    with tifffile.TiffFile(path) as file:
        keys, own = file.geotiff_metadata or {}, file.pages.first.tags
        tags = [(t.code, t.dtype, t.count, t.value, True) for t in map(own.get, _TAGS) if t]
    if "ModelTransformation" in keys:
        matrix = np.array(keys["ModelTransformation"], float)[:2, [0, 1, 3]]
    elif "ModelPixelScale" in keys and "ModelTiepoint" in keys:
        across, down = keys["ModelPixelScale"][:2]
        x, y, _, east, north = np.ravel(keys["ModelTiepoint"])[:5]
        matrix = np.array([[across, 0, east - x * across], [0, -down, north + y * down]])
    else:
        return None
    if keys.get("GTRasterTypeGeoKey") == _PIXEL_IS_POINT:  # it counts from a pixel's centre
        matrix[:, 2] -= matrix[:, :2].sum(axis=1) / 2
    code = int(keys.get("ProjectedCSTypeGeoKey", keys.get("GeographicTypeGeoKey", _USER_DEFINED)))
    return Georeference(matrix, None if code == _USER_DEFINED else code, tags)
