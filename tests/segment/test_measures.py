"""Measurements and outlines, against arithmetic and the other tools' own readers."""

import csv
import json

import numpy as np
import pytest
import roifile
import tifffile
from frozen_models import FOLDER
from PIL import Image
from pycocotools.coco import COCO
from segment_scenes import cells
from skimage.measure import grid_points_in_poly

from visionstruct import load
from visionstruct.datasets.images.calibration import Calibration
from visionstruct.datasets.images.opening import as_image
from visionstruct.datasets.predictions.outlines import OutlineWriter
from visionstruct.segment.measures import measured, with_measures

MODEL = FOLDER / "segment-tiles-2.model"


def test_a_bar_is_measured_in_every_channel():
    numbers, values = np.zeros((30, 70), np.int32), np.arange(4200, dtype="u2").reshape(30, 70, 2)
    numbers[10:15, 5:65], numbers[:8, 68] = 1, 2
    scale = Calibration((0.5, 0.5), "µm")
    found = with_measures(measured(numbers, "ab", scale), as_image(values), scale).to_dict()
    assert found["length"] == pytest.approx([30, 4], rel=0.05)
    assert found["mean_width"] == pytest.approx([2.5, 0.5], rel=0.05)
    assert found["orientation"] == pytest.approx([0, 90])
    assert found["major_axis"][0] == pytest.approx(0.5 * 4 * np.std(range(60)))
    assert found["touches_edge"].tolist() == [False, True]
    own = values[10:15, 5:65, 1]
    assert [found[f"{kind}_2"][0] for kind in ("mean", "min", "max", "sum")] == [
        own.mean(),
        own.min(),
        own.max(),
        own.sum(),
    ]


def filled(rings, shape):
    """By the even-odd rule, at the pixels' centres."""
    inside = [grid_points_in_poly(shape, np.array(ring)[:, ::-1] - 0.5) for ring in rings]
    return np.sum(inside, axis=0) % 2 == 1


@pytest.mark.parametrize("format", ["geojson", "imagej", "coco", "yolo"])
def test_outlines_hold_each_objects_pixels_with_its_holes_and_class(format, tmp_path):
    numbers = np.zeros((12, 20), np.int32)
    numbers[:7, :8], numbers[2:4, 2:5], numbers[8:, 3:9], numbers[9, 9] = 1, 0, 2, 2
    numbers[2:5, 12:15] = numbers[5:7, 15:17] = 3
    image, labels = as_image(np.zeros(numbers.shape, np.uint8)), ["ring", "b", "b"]
    OutlineWriter(tmp_path, format, [image], ["b", "ring"]).add(
        0, measured(numbers, labels, Calibration())
    )
    if format == "geojson":
        features = json.loads((tmp_path / "outlines/image.geojson").read_text())["features"]
        names = [one["properties"]["classification"]["name"] for one in features]
        ring, plain, pair = (one["geometry"]["coordinates"] for one in features)
        masks = [filled(rings, numbers.shape) for rings in (ring, plain, [*pair[0], *pair[1]])]
    elif format == "imagej":
        rois = roifile.roiread(tmp_path / "rois/image.zip")
        names = [roi.name.partition("-")[2] for roi in rois]
        masks = [filled(roi.coordinates(multi=True), numbers.shape) for roi in rois]
    elif format == "coco":
        coco = COCO(tmp_path / "instances.json")
        names = [coco.cats[one["category_id"]]["name"] for one in coco.anns.values()]
        masks = [coco.annToMask(one) for one in coco.anns.values()]
        assert [one["area"] for one in coco.anns.values()] == [50, 25, 13]
    else:
        rows = [line.split() for line in (tmp_path / "labels/image.txt").read_text().splitlines()]
        names = [(tmp_path / "classes.txt").read_text().split()[int(row[0])] for row in rows]
        rings = [np.array(row[1:], float).reshape(-1, 2) * (20, 12) for row in rows]
        masks = [filled([ring + 0.001], numbers.shape) for ring in rings]
    assert names == labels
    assert np.array_equal(masks, [numbers == n for n in (1, 2, 3)])


def table(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def test_units_come_from_a_calibration_and_filters_reach_every_output(command, tmp_path):
    (image,), _ = cells(1, 1)
    tifffile.imwrite(
        tmp_path / "a.tif", image, imagej=True, resolution=(2, 2), metadata={"unit": "um"}
    )
    Image.fromarray(image).save(tmp_path / "b.tif", dpi=(300, 300))
    (plain,) = load(MODEL).predict_objects([image])
    least = np.median(plain.areas) / 4
    flags = "--objects", "--min-area", least, "--format", "imagej", "--out", tmp_path / "o"
    assert command("segment", "predict", MODEL, *sorted(tmp_path.glob("*.tif")), *flags).status == 0
    rows = table(tmp_path / "o/objects.csv")
    assert {(row["image"], row["unit"]) for row in rows} == {("a.tif", "µm"), ("b.tif", "pixel")}
    areas = [float(row["area"]) for row in rows if row["image"] == "a.tif"]
    assert areas == [area / 4 for area in plain.areas if area / 4 >= least]
    assert len(roifile.roiread(tmp_path / "o/rois/a.zip")) == len(areas) < len(plain.areas)
    assert np.count_nonzero(Image.open(tmp_path / "o/masks/a.png")) == 4 * sum(areas)


def test_a_geotiffs_mask_and_outlines_stay_on_the_map(command, tmp_path):
    (image,), _ = cells(1, 1)
    keys = 1, 1, 0, 2, 1024, 0, 1, 1, 3072, 0, 1, 32633
    tags = [
        (33550, "d", 3, (2, 2, 0)),
        (33922, "d", 6, (0, 0, 0, 5e5, 6e6, 0)),
        (34735, "H", 12, keys),
    ]
    tifffile.imwrite(tmp_path / "a.tif", image, extratags=tags)
    flags = "--objects", "--format", "geojson", "--out", tmp_path / "o"
    assert command("segment", "predict", MODEL, tmp_path / "a.tif", *flags).status == 0
    with (
        tifffile.TiffFile(tmp_path / "a.tif") as own,
        tifffile.TiffFile(tmp_path / "o/geotiffs/a.tif") as mask,
    ):
        assert mask.geotiff_metadata == own.geotiff_metadata
        assert np.array_equal(mask.asarray(), Image.open(tmp_path / "o/masks/a.png"))
    outlines, row = (
        json.loads((tmp_path / "o/outlines/a.geojson").read_text()),
        table(tmp_path / "o/objects.csv")[0],
    )
    east, north = np.transpose(outlines["features"][0]["geometry"]["coordinates"][0])
    assert outlines["crs"]["properties"]["name"].endswith("EPSG::32633")
    assert (east.min() - 5e5, 6e6 - north.max(), "m") == (
        float(row["left"]),
        float(row["top"]),
        row["unit"],
    )
