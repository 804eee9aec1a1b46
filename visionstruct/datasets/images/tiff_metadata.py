"""What ImageJ, OME and GeoTIFF say of a picture: channel names, pixel size and missing data."""

import math
from contextlib import suppress
from typing import TYPE_CHECKING, Any
from xml.etree.ElementTree import Element, ParseError

from defusedxml import ElementTree

if TYPE_CHECKING:
    from tifffile import TiffFile, TiffPage

# Micrometres in each unit. Inches are absent: ImageJ copies a printer's resolution under that name.
_UNITS = {
    **dict.fromkeys(("µm", "μm", "\\u00B5m", "um", "micron", "microns", "micrometer"), 1.0),
    **{"pm": 1e-6, "Å": 1e-4, "\\u00C5": 1e-4, "nm": 1e-3, "mm": 1e3, "cm": 1e4},
    **{"m": 1e6, "meter": 1e6, "km": 1e9},
}
_EPSG_UNITS = {9001: 1e6, 9002: 304_800.0, 9003: 1.2e9 / 3937, 9036: 1e9}  # m, ft, US ft, km
_EPSG_UTM = range(32601, 32762)  # in metres, which GeoTIFF 1.1 leaves unsaid
_PROJECTED = 1  # the model type whose coordinates are lengths, and not degrees

Lengths = tuple[float, float]  # a pixel's width and height, in micrometres


def channel_names(file: "TiffFile") -> tuple[str, ...]:
    if (pixels := _ome_pixels(file)) is not None:
        return tuple(channel.get("Name", "") for channel in pixels.findall("{*}Channel"))
    labels = (file.imagej_metadata or {}).get("Labels")
    return tuple(map(str, labels)) if isinstance(labels, list | tuple) else ()


def no_data(page: "TiffPage") -> float | None:
    """From the tag, since tifffile's `nodata` is 0 both for none and for what it cannot cast."""
    text = str(page.tags.valueof("GDAL_NODATA", "")).strip()
    return float(text.replace(",", ".")) if text else None


def pixel_size(file: "TiffFile") -> float | None:
    """In micrometres. None unless the file is calibrated in a length, with square pixels."""
    for lengths in (_ome_lengths, _imagej_lengths, _geotiff_lengths):
        # A calibration that is absent or in no known unit leaves the pixels good.
        with suppress(LookupError, TypeError, ValueError, ZeroDivisionError):
            width, height = lengths(file)
            square = 0 < width < math.inf and math.isclose(width, height, rel_tol=0.01)
            return width if square else None
    return None


def _ome_pixels(file: "TiffFile") -> Element | None:
    try:
        return ElementTree.fromstring(file.ome_metadata or "").find(".//{*}Pixels")
    except (ParseError, ValueError):
        return None


def _ome_lengths(file: "TiffFile") -> Lengths:
    pixels = _ome_pixels(file)
    stated = {} if pixels is None else pixels.attrib

    def length(key: str) -> float:
        return float(stated[key]) * _UNITS[stated.get(f"{key}Unit", "µm")]

    width = length("PhysicalSizeX")
    return width, length("PhysicalSizeY") if "PhysicalSizeY" in stated else width


def _imagej_lengths(file: "TiffFile") -> Lengths:
    unit, tags = _UNITS[(file.imagej_metadata or {})["unit"]], file.pages.first.tags
    (across, per_x), (down, per_y) = tags["XResolution"].value, tags["YResolution"].value
    return unit * per_x / across, unit * per_y / down


def _geotiff_lengths(file: "TiffFile") -> Lengths:
    keys: dict[str, Any] = file.geotiff_metadata or {}
    if keys["GTModelTypeGeoKey"] != _PROJECTED:
        raise ValueError("degrees are no length")
    utm = keys.get("ProjectedCSTypeGeoKey") in _EPSG_UTM
    unit = _UNITS["m"] if utm else _EPSG_UNITS[keys["ProjLinearUnitsGeoKey"]]
    if "ModelPixelScale" in keys:
        width, height = keys["ModelPixelScale"][:2]
    else:
        width, height = map(math.hypot, *(row[:2] for row in keys["ModelTransformation"][:2]))
    return unit * abs(width), unit * abs(height)
