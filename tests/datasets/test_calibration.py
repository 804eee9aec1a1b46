"""Each series has its own calibration, and display settings change no value."""

import csv
import json

import numpy as np
import pytest
import tifffile
from frozen_models import FOLDER
from scipy.ndimage import gaussian_filter
from segment_scenes import cells

from visionstruct import load
from visionstruct.datasets.images import georeference
from visionstruct.datasets.images.calibration import Calibration
from visionstruct.datasets.images.opening import as_image, open_image
from visionstruct.datasets.predictions.outlines import OutlineWriter
from visionstruct.errors import DataError
from visionstruct.segment.measures import measured, with_measures

from .builders import noise

MODEL = FOLDER / "segment-tiles-2.model"
COUNTS = np.random.default_rng(0).integers(60, 250, (30, 40)).astype("u2")


def tiff(path, values=COUNTS, **options):
    tifffile.imwrite(path / "a.tif", values, **options)
    return path / "a.tif"


def table(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def on_the_map(path, system, x, y, size=0.5, values=COUNTS):
    rasterio = pytest.importorskip("rasterio")
    shape = {"height": len(values), "width": values.shape[1], "count": 1, "dtype": values.dtype}
    place = rasterio.Affine(size, 0, x, 0, -size, y)
    with rasterio.open(path / "a.tif", "w", crs=system, transform=place, **shape) as file:
        file.write(values, 1)
    return path / "a.tif"


NORTH = 6378137 * np.log(np.tan(np.radians(45 + 52 / 2)))  # 52° in Web Mercator
# The radii of curvature of WGS 84 there, along the parallel and along the meridian.
ACROSS = 6378137 / np.sqrt(1 - 0.00669438 * np.sin(np.radians(52)) ** 2)
ALONG, COSINE = ACROSS**3 * (1 - 0.00669438) / 6378137**2, np.cos(np.radians(52))


@pytest.mark.parametrize(
    ("system", "corner", "size", "metres"),
    [
        ("EPSG:3857", (1.49e6, NORTH), 0.5, np.array([ACROSS, ALONG]) * 0.5 * COSINE / 6378137),
        ("EPSG:4326", (13, 52), 1e-5, np.radians(1e-5) * np.array([ACROSS * COSINE, ALONG])),
        ("EPSG:32633", (5e5, 5.76e6), 0.5, (0.5, 0.5)),
        ("EPSG:2263", (1e6, 2e5), 2, (0.6096, 0.6096)),
        ("ESRI:102003", (0, 0), 30, (30 * 1.0096, 30 / 1.0096)),
    ],
)
def test_a_pixel_has_its_size_on_the_ground_in_any_projection(
    tmp_path, system, corner, size, metres
):
    calibration = as_image(on_the_map(tmp_path, system, *corner, size)).calibration
    assert (calibration.pixel, calibration.unit) == (pytest.approx(metres, rel=1e-3), "m")


def test_each_object_of_a_wide_map_is_measured_at_its_own_latitude(tmp_path):
    calibration = as_image(on_the_map(tmp_path, "EPSG:3857", 0, NORTH, 1e4)).calibration
    numbers = np.zeros(COUNTS.shape, np.int32)
    numbers[0, 0], numbers[-1, 0] = 1, 2
    latitudes = 2 * np.arctan(np.exp((NORTH - np.array([0.5, 29.5]) * 1e4) / 6378137)) - np.pi / 2
    areas = measured(numbers, "ab", calibration).areas
    assert areas == pytest.approx((1e4 * np.cos(latitudes)) ** 2, rel=0.005)


OWN = "+proj=tmerc +lat_0=50 +lon_0=11.3 +k=1 +x_0=123 +y_0=456 +ellps=GRS80 +units=m"


@pytest.mark.parametrize("kind", ["user-defined", "ESRI", "accented"])
def test_outlines_and_masks_keep_a_system_that_has_no_code(tmp_path, kind):
    rasterio = pytest.importorskip("rasterio")
    system = rasterio.CRS.from_user_input("ESRI:102003" if kind == "ESRI" else OWN)
    if kind == "accented":
        system = rasterio.CRS.from_wkt(system.to_wkt().replace("unknown", "Réseau Thüringen", 1))
    image = as_image(on_the_map(tmp_path, system, 1000, 2000))
    found = measured(np.ones(COUNTS.shape, np.int32), "a", image.calibration)
    OutlineWriter(tmp_path, "geojson", [image], "a").add(0, found)
    named = json.loads((tmp_path / "outlines/a.geojson").read_text())["crs"]["properties"]["name"]
    assert rasterio.CRS.from_user_input(named).to_dict() == system.to_dict()
    (tmp_path / "mask.tif").write_bytes(image.calibration.place.encoded(COUNTS))
    with rasterio.open(tmp_path / "mask.tif") as mask, rasterio.open(tmp_path / "a.tif") as own:
        assert (mask.crs, mask.transform) == (own.crs, own.transform)


def test_without_rasterio_a_map_is_measured_in_pixels_and_says_why(tmp_path, command, monkeypatch):
    path = on_the_map(
        tmp_path, "EPSG:3857", 0, NORTH, values=np.atleast_3d(cells(1, 1)[0][0])[..., 0]
    )
    monkeypatch.setattr(georeference, "find_spec", lambda _: None)
    done = command("segment", "predict", MODEL, path, "--objects", "--out", tmp_path / "o")
    assert (
        'a.tif is measured in pixels, since its projection needs rasterio (pip install ".[geo]")'
        in done.err
    )
    assert table(tmp_path / "o/counts.csv")[0]["unit"] == "pixel"


def test_pixels_that_are_not_square_give_true_areas_and_every_table_its_unit(tmp_path, command):
    for name, height in (("square", 0.5), ("tall", 0.8)):
        sizes = {"PhysicalSizeX": 0.5, "PhysicalSizeY": height}
        tifffile.imwrite(tmp_path / f"{name}.tif", cells(1, 1)[0][0], ome=True, metadata=sizes)
    assert (
        command("segment", "predict", MODEL, tmp_path, "--objects", "--out", tmp_path / "o")[0] == 0
    )
    square, tall = table(tmp_path / "o/counts.csv")
    assert float(tall["area"]) == pytest.approx(1.6 * float(square["area"]))
    assert {row["unit"] for row in (square, tall, *table(tmp_path / "o/objects.csv"))} == {"µm"}


def test_a_disc_on_tall_pixels_is_measured_as_a_disc():
    y, x = (np.indices((40, 80)) + 0.5) * [[[1]], [[0.5]]]
    numbers, scale = np.int32(np.hypot(y - 20, x - 20) < 15), Calibration((0.5, 1), "µm")
    found = with_measures(measured(numbers, "a", scale), as_image(numbers), scale).to_dict()
    values = [found[key][0] for key in ("x", "y", "diameter", "major_axis", "minor_axis")]
    assert values == pytest.approx([20, 20, 30, 30, 30], rel=0.02)
    assert found["perimeter"][0] == pytest.approx(30 * np.pi, rel=0.07)


@pytest.mark.parametrize(
    ("stated", "pixel"),
    [
        ({"unit": "Micron"}, (0.25, 0.25)),
        ({"unit": "micrometers"}, (0.25, 0.25)),
        ({"unit": "nanometer"}, (0.00025, 0.00025)),
        ({"unit": "um", "yunit": "mm"}, (0.25, 250)),
        ({"unit": "um", "yunit": "sec"}, None),
        ({"unit": "um", "yunit": "ms"}, None),
    ],
)
def test_units_as_people_spell_them(tmp_path, stated, pixel):
    found = as_image(tiff(tmp_path, imagej=True, resolution=(4, 4), metadata=stated)).calibration
    assert (found.pixel, found.unit) == (
        (pytest.approx(pixel), "µm") if pixel else ((1, 1), "pixel")
    )
    assert bool(found.fault) == (pixel is None)


def test_each_series_has_its_own_size_and_names_and_previews_are_skipped(tmp_path):
    series = [
        ("label image", 9, "a"),
        ("wide", 2, "DAPI"),
        ("close", 0.25, "GFP"),
        ("macro image", 7, "b"),
    ]
    with tifffile.TiffWriter(path := tmp_path / "a.tif", ome=True) as file:
        for name, size, channel in series:
            stated = {"Name": name, "PhysicalSizeX": size, "Channel": {"Name": [channel]}}
            file.write(COUNTS[::2] if "image" in name else COUNTS, metadata=stated)
    found = [open_image(path, "a", stack=n) for n in (1, 2)]
    assert [(i.calibration.pixel[0], *i.bands.names) for i in found] == [(2, "DAPI"), (0.25, "GFP")]
    assert open_image(path, "a", stack="max").calibration.unit == "pixel"
    with pytest.raises(DataError, match="holds 2 pages"):
        as_image(path)


def file_of_a_set(folder, planes, companion):
    """The second of two times, each a file of (z, channels, rows, columns)."""
    data = "".join(
        f'<TiffData FirstT="{t}" FirstZ="{n // 2}" FirstC="{n % 2}" IFD="{n}" PlaneCount="1">'
        f'<UUID FileName="t{t}.ome.tif">urn:uuid:{t}</UUID></TiffData>'
        for t in range(2)
        for n in range(6)
    )
    root = (
        '<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:{}">{}</OME>'
    )
    image = (
        '<Image ID="Image:0"><Pixels DimensionOrder="XYCZT" Type="uint16" SizeX="40" SizeY="30" '
        'SizeC="2" SizeZ="3" SizeT="2" PhysicalSizeX="0.3"><Channel Name="DAPI"/>'
        f'<Channel Name="GFP"/>{data}</Pixels></Image>'
    )
    if companion:
        (folder / "set.companion.ome").write_text(root.format(9, image))
        image = '<BinaryOnly MetadataFile="set.companion.ome" UUID="urn:uuid:9"/>'
    options = {"description": root.format(1, image), "metadata": None, "photometric": "minisblack"}
    tifffile.imwrite(folder / "t1.ome.tif", planes.reshape(6, 30, 40), **options)
    return folder / "t1.ome.tif"


@pytest.mark.parametrize("companion", [False, True])
def test_one_file_of_an_ome_set_keeps_its_axes(tmp_path, companion):
    planes = np.random.default_rng(0).integers(0, 999, (3, 2, 30, 40), "u2")
    image = open_image(file_of_a_set(tmp_path, planes, companion), "a", stack="max")
    assert (image.bands.names, image.calibration.pixel) == (("DAPI", "GFP"), (0.3, 0.3))
    np.testing.assert_array_equal(image.values(), planes.max(axis=0).transpose(1, 2, 0))


FIRE = np.random.default_rng(0).integers(0, 65535, (3, 256), "u2")
IMAGEJ = {"description": "ImageJ=1.54f\n", "metadata": None}


@pytest.mark.parametrize(
    ("dtype", "shown"),
    [
        ("u2", {"photometric": "miniswhite"}),
        ("u1", {"photometric": "miniswhite"}),
        ("u1", {"colormap": FIRE}),
    ],
)
def test_a_look_up_table_changes_no_value(tmp_path, dtype, shown):
    image = as_image(tiff(tmp_path, COUNTS.astype(dtype), **shown, **IMAGEJ))
    for meaning in ("measured", "seen"):
        np.testing.assert_array_equal(image.values(meaning)[..., 0], COUNTS)


def test_an_older_model_sees_a_look_up_table_as_it_did_and_measures_stored_values(tmp_path):
    values, model = np.atleast_3d(cells(1, 1)[0][0])[..., 0], load(MODEL)
    path = tiff(tmp_path, 255 - values, photometric="miniswhite", **IMAGEJ)
    inverted, plain = model.predict_objects([path, values])
    np.testing.assert_array_equal(inverted.numbers, plain.numbers)
    assert inverted.measures["mean_grey"] == pytest.approx(255 - plain.measures["mean_grey"])


GDAL = """<GDALMetadata><Item name="OFFSET" sample="0" role="offset">-273.15</Item>
<Item name="SCALE" sample="0" role="scale">0.02</Item>
<Item name="UNITTYPE" sample="0" role="unittype">C</Item></GDALMetadata>"""


@pytest.mark.parametrize(
    "options",
    [
        {"extratags": [(42112, "s", 0, GDAL)]},
        {"imagej": True, "metadata": {"cf": 0, "c0": -273.15, "c1": 0.02, "vunit": "C"}},
    ],
)
def test_values_are_measured_on_the_files_own_scale(tmp_path, options):
    image, numbers = as_image(tiff(tmp_path, **options)), np.ones(COUNTS.shape, np.int32)
    found = with_measures(measured(numbers, "a", image.calibration), image, image.calibration)
    assert found.measures["mean_1"] == pytest.approx([0.02 * COUNTS.mean() - 273.15])
    assert found.measures["value_unit"].tolist() == ["C"]


@pytest.mark.parametrize(
    "options",
    [
        {"bigtiff": True, "byteorder": ">"},
        {"compression": "jpeg2000", "compressionargs": {"reversible": True, "level": 0}},
        {"compression": "jpegxl", "compressionargs": {"lossless": True}},
        {"compression": "webp", "compressionargs": {"lossless": True}},
        {"compression": "lerc"},
    ],
)
def test_every_eight_bit_tiff_is_a_photograph(tmp_path, options):
    image = as_image(tiff(tmp_path, noise(), **options))
    assert image.bands == as_image(noise()).bands
    np.testing.assert_array_equal(image.read(), noise())


def test_a_slide_is_read_with_its_pixel_size(tmp_path):
    stated = "Aperio Image Library v12\r\n40x30|MPP = 0.499"
    tifffile.imwrite(tmp_path / "a.svs", noise(), tile=(16, 16), description=stated, metadata=None)
    assert as_image(tmp_path / "a.svs").calibration.micrometres == pytest.approx(0.499)


def test_ragged_outlines_are_valid_polygons_of_the_right_area(tmp_path):
    geometry = pytest.importorskip("shapely.geometry")
    for seed in range(30):
        figure = gaussian_filter(np.random.default_rng(seed).normal(size=(40, 40)), 0.8) > 0
        found = measured(np.int32(figure), "a", Calibration())
        OutlineWriter(tmp_path, "geojson", [as_image(figure)], "a").add(0, found)
        (feature,) = json.loads((tmp_path / "outlines/image.geojson").read_text())["features"]
        shape = geometry.shape(feature["geometry"])
        assert (shape.is_valid, shape.area) == (True, figure.sum())
