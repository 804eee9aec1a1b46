"""Read a GeoTIFF's map position and the ground size of its pixels, with rasterio."""

import io
import logging
from dataclasses import dataclass
from functools import lru_cache
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from tifffile import TiffFile

NEEDS_RASTERIO = 'its projection needs rasterio (pip install ".[geo]")'
_MODEL_TAGS, _KEY_TAGS, _TEXT_TAG = (33550, 33922, 34264), (34735, 34736), 34737
_PROJECTED, _GEOGRAPHIC, _PIXEL_IS_POINT, _USER_DEFINED = 1, 2, 2, 32767
_UTM = range(32601, 32762)  # UTM is true to scale in metres, so it needs no library
_TRUE_TO_SCALE = 0.005  # a map scale this close to the ground's is used as stated, as GIS tools do
_GEOCENTRIC = "EPSG:4978"

Tags = tuple[tuple[Any, ...], ...]


@dataclass(frozen=True, eq=False)
class Georeference:
    matrix: np.ndarray  # (2, 3): maps (x, y, 1), counted from the image's corner, to the map
    epsg: int | None  # the coordinate system's code, if the keys give one
    model_tags: Tags
    key_tags: Tags  # the tags that define the coordinate system

    def mapped(self, points: np.ndarray) -> np.ndarray:
        return points @ self.matrix[:, :2].T + self.matrix[:, 2]

    def encoded(self, pixels: np.ndarray) -> bytes:
        """Encode these pixels as a GeoTIFF at the same map position."""
        return _geotiff(pixels, self.model_tags + self.key_tags)

    @property
    def crs(self) -> str | None:
        """The coordinate system as GeoJSON names it: by a URN, or else in WKT."""
        system = _system(self.key_tags)
        known = system.to_authority(90) if system else self.epsg and ("EPSG", self.epsg)
        return "urn:ogc:def:crs:{}::{}".format(*known) if known else system and system.to_wkt()

    @property
    def map_size(self) -> np.ndarray:
        """A pixel's width and height in the map's own metres; zeros on a map in degrees."""
        system = _system(self.key_tags)
        metres = 1.0 if not system else 0.0 if system.is_geographic else system.units_factor[1]
        return _sides(*self.matrix[:, :2].T) * metres

    def ground_size(self, points: np.ndarray) -> np.ndarray | None:
        """Return a pixel's width and height in metres at each point, or None if unknown."""
        system = _system(self.key_tags)
        if not system and self.epsg not in _UTM:
            return None
        on_map = np.broadcast_to(self.map_size, points.shape)
        if not (system and points.size and (system.is_projected or system.is_geographic)):
            return on_map
        here, right, below = (self._in_space(system, points + s) for s in ((0, 0), (1, 0), (0, 1)))
        ground = _sides(right - here, below - here)
        if not (np.isfinite(ground).all() and ground.all()):
            return None
        return on_map if np.allclose(ground, on_map, _TRUE_TO_SCALE, 0) else ground

    def _in_space(self, system: Any, points: np.ndarray) -> np.ndarray:
        from rasterio.warp import transform

        try:
            found = transform(system, _GEOCENTRIC, *self.mapped(points).T, np.zeros(len(points)))
        except Exception:  # GDAL's error classes are private; the position is invalid
            return np.full((len(points), 3), np.nan)
        return np.transpose(found)


def _sides(across: np.ndarray, down: np.ndarray) -> np.ndarray:
    """Return the base and the height of the parallelograms that these vectors span."""
    base = np.linalg.norm(across, axis=-1, keepdims=True)
    with np.errstate(invalid="ignore"):
        upright = down - across * np.sum(across * down, axis=-1, keepdims=True) / base**2
    return np.concatenate([base, np.linalg.norm(upright, axis=-1, keepdims=True)], axis=-1)


def has_rasterio() -> bool:
    return find_spec("rasterio") is not None


def _system(key_tags: Tags) -> Any:
    return _read_system(key_tags) if has_rasterio() else None


@lru_cache(maxsize=16)
def _read_system(key_tags: Tags) -> Any:
    """Parse the coordinate system. GDAL gets only the keys, so it opens no file that they name."""
    from rasterio.io import MemoryFile

    logging.getLogger("rasterio").setLevel(logging.ERROR)
    somewhere = (_MODEL_TAGS[0], "d", 3, (2, 2, 0)), (_MODEL_TAGS[1], "d", 6, (0,) * 6)
    content = _geotiff(np.zeros((1, 1), np.uint8), somewhere + key_tags)
    with MemoryFile(content) as memory, memory.open() as file:
        return file.crs or None


def _geotiff(pixels: np.ndarray, tags: Tags) -> bytes:
    import tifffile

    tifffile.imwrite(buffer := io.BytesIO(), pixels, compression="zlib", extratags=tags)
    return buffer.getvalue()


def read_georeference(file: "TiffFile") -> Georeference | None:
    keys, own = file.geotiff_metadata or {}, file.pages.first.tags
    if "ModelTransformation" in keys:
        matrix = np.array(keys["ModelTransformation"], float)[:2, [0, 1, 3]]
    elif "ModelPixelScale" in keys:
        across, down = keys["ModelPixelScale"][:2]
        x, y, _, east, north = np.ravel(keys.get("ModelTiepoint", np.zeros(6)))[:5]
        matrix = np.array([[across, 0, east - x * across], [0, -down, north + y * down]])
    else:
        return None
    if keys.get("GTRasterTypeGeoKey") == _PIXEL_IS_POINT:  # the origin is a pixel's centre
        matrix[:, 2] -= matrix[:, :2].sum(axis=1) / 2
    kind = {_PROJECTED: "ProjectedCSTypeGeoKey", _GEOGRAPHIC: "GeographicTypeGeoKey"}
    code = int(keys.get(kind.get(keys.get("GTModelTypeGeoKey", 0), ""), _USER_DEFINED))
    model, system = (
        tuple(
            (t.code, t.dtype, t.count, tuple(np.ravel(t.value))) for t in map(own.get, codes) if t
        )
        for codes in (_MODEL_TAGS, _KEY_TAGS)
    )
    # Keep the text as bytes, since it may not be ASCII.
    text = (own[_TEXT_TAG].astuple(),) if _TEXT_TAG in own else ()
    return Georeference(matrix, None if code == _USER_DEFINED else code, model, system + text)
