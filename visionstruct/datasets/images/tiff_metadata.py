"""Read a TIFF series' calibration from its OME, ImageJ, GeoTIFF and GDAL metadata."""

import math
import re
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from visionstruct.datasets.images import georeference
from visionstruct.datasets.images.calibration import Calibration

if TYPE_CHECKING:
    from tifffile import TiffFile, TiffPage

Stated = dict[str, Any]  # an XML element, as tifffile gives it

# Micrometres in each unit. Inches are left out, since ImageJ uses them for print resolution.
_PREFIXES = {
    "p": "pico",
    "n": "nano",
    "u": "micro",
    "m": "milli",
    "c": "centi",
    "": "",
    "k": "kilo",
}
_LENGTHS = {
    name: size
    for (short, long), size in zip(
        _PREFIXES.items(), (1e-6, 1e-3, 1, 1e3, 1e4, 1e6, 1e9), strict=True
    )
    for name in (f"{short}m", f"{long}meter", f"{long}metre")
} | {"micron": 1, "å": 1e-4, "\\u00c5": 1e-4, "angstrom": 1e-4}
_SECONDS = {
    "ms": 1e-3,
    "msec": 1e-3,
    "s": 1,
    "sec": 1,
    "min": 60,
    "h": 3600,
    "hr": 3600,
    "hour": 3600,
}
_IMAGEJ_STRAIGHT_LINE = 0  # ImageJ's code for a linear calibration
_FAULTS = LookupError, TypeError, ValueError, ZeroDivisionError  # bad metadata is ignored


def members(element: Stated, name: str) -> list[Stated]:
    """Return an element's children of one name. tifffile gives a list only if there are several."""
    found = element.get(name, [])
    return [one or {} for one in (found if isinstance(found, list) else [found])]


def parsed(xml: str | None, root: str) -> Stated:
    import tifffile

    with suppress(SyntaxError, *_FAULTS):
        return tifffile.xml2dict(xml)[root] or {}
    return {}


def no_data(page: "TiffPage") -> float | None:
    """Read the no-data value from its tag. tifffile's `nodata` is also 0 where there is none."""
    text = str(page.tags.valueof("GDAL_NODATA", "")).strip()
    return float(text.replace(",", ".")) if text else None


def read_calibration(file: "TiffFile", page: "TiffPage", pixels: Stated, count: int) -> Calibration:
    """Read the pixel size and the channel names.

    `pixels` is the series' own element of OME's XML, if any, and `count` its channels.
    """
    imagej, found = file.imagej_metadata or {}, Calibration()
    names = [channel.get("Name", "") for channel in members(pixels, "Channel")]
    names = names or (
        list(labels) if isinstance(labels := imagej.get("Labels"), list | tuple) else []
    )
    if len(names) == count:
        found = replace(found, channels=tuple(",".join(map(str, np.ravel(n))) for n in names))
    with suppress(*_FAULTS):
        step, unit = imagej.get("finterval", ""), imagej.get("tunit", "s")
        step, unit = pixels.get("TimeIncrement", step), pixels.get("TimeIncrementUnit", unit)
        found = replace(found, interval=float(step) * _SECONDS[unit])
    with suppress(*_FAULTS):
        found = _with_value_scale(found, file, count)
    with suppress(*_FAULTS):
        if place := georeference.read_georeference(file):
            return _on_the_map(replace(found, place=place), page)
    with suppress(*_FAULTS):
        return _with_lengths(found, *_stated_lengths(file, page, pixels))
    return found


def _stated_lengths(file: "TiffFile", page: "TiffPage", pixels: Stated) -> list[tuple[float, str]]:
    """Return a pixel's width and its height, each with its unit."""
    if "PhysicalSizeX" in pixels:
        keys = "PhysicalSizeX", "PhysicalSizeY" if "PhysicalSizeY" in pixels else "PhysicalSizeX"
        return [(float(pixels[key]), pixels.get(f"{key}Unit", "µm")) for key in keys]
    if file.is_lsm:
        return [(file.lsm_metadata[f"VoxelSize{axis}"], "m") for axis in "XY"]
    if file.is_svs:
        return 2 * [(float(re.findall(r"MPP = ([\d.]+)", file.pages.first.description)[0]), "µm")]
    imagej = file.imagej_metadata
    (across, per_x), (down, per_y) = page.tags["XResolution"].value, page.tags["YResolution"].value
    return [(per_x / across, imagej["unit"]), (per_y / down, imagej.get("yunit", imagej["unit"]))]


def _with_lengths(found: Calibration, *sides: tuple[float, str]) -> Calibration:
    spelled = (re.sub(r"μ|\\u00b5", "u", unit.casefold().strip()) for _, unit in sides)
    factors = [_LENGTHS.get(unit.removesuffix("s") if unit[2:] else unit, 0) for unit in spelled]
    width, height = (side * factor for (side, _), factor in zip(sides, factors, strict=True))
    if 0 < width < math.inf and 0 < height < math.inf:
        return replace(found, pixel=(width, height), unit="µm")
    units = " and ".join(dict.fromkeys(unit for _, unit in sides))
    plain = units in ("pixel", "pixels", "inch", "")
    return found if plain else replace(found, fault=f"it gives its pixel's sides in {units}")


def _on_the_map(found: Calibration, page: "TiffPage") -> Calibration:
    assert found.place
    size = found.place.ground_size(np.array([[page.imagewidth, page.imagelength]]) / 2)
    if size is not None:
        return replace(found, pixel=tuple(size[0].tolist()), unit="m")
    known = georeference.has_rasterio()
    return replace(found, fault="its map has no scale" if known else georeference.NEEDS_RASTERIO)


def _with_value_scale(found: Calibration, file: "TiffFile", count: int) -> Calibration:
    imagej, scale, unit = file.imagej_metadata or {}, np.tile([1.0, 0.0], (count, 1)), ""
    if imagej.get("cf") == _IMAGEJ_STRAIGHT_LINE:
        scale[:], unit = (imagej["c1"], imagej["c0"]), str(imagej.get("vunit", ""))
    for item in members(parsed(file.gdal_metadata, "GDALMetadata"), "Item"):
        if item.get("role") in ("scale", "offset"):
            scale[item["sample"], int(item["role"] == "offset")] = item["value"]
        unit = str(item["value"]) if item.get("role") == "unittype" else unit
    changes = np.isfinite(scale).all() and scale[:, 0].all() and (scale != (1, 0)).any()
    pairs = tuple(map(tuple, scale.tolist())) if changes else ()
    return replace(found, value_scale=pairs, value_unit="" if unit == "Gray Value" else unit)
