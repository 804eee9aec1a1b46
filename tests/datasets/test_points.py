"""Points as labels, in every format."""

import json

import numpy as np
import pytest
from PIL import Image
from roifile import ROI_TYPE, ImagejRoi, roiwrite

from visionstruct.datasets.loading import open_data
from visionstruct.errors import DataError

POINTS = {"a": [(3, 4), (20, 9), (38, 29)], "b": [(10, 10), (16, 18)]}


def table(root):
    rows = (f"{name}.png,{x},{y}\n" for name, own in POINTS.items() for x, y in own)
    (root / "points.csv").write_text("Image,X,Y\n" + "".join(rows), "utf-8-sig")


def dot_images(root):
    (root / "dots").mkdir()
    for name, own in POINTS.items():
        dots = np.zeros((30, 40, 3), np.uint8)
        dots[*np.transpose(own)[::-1], 0] = 255
        Image.fromarray(dots).save(root / f"dots/{name}.png")


def labelme(root):
    for name, own in POINTS.items():
        shapes = [{"label": "cell", "shape_type": "point", "points": [at]} for at in own]
        (root / f"images/{name}.json").write_text(json.dumps({"shapes": shapes}))


def cvat(root):
    listed = {name: ";".join(f"{x},{y}" for x, y in own) for name, own in POINTS.items()}
    images = (
        f'<image name="{name}.png"><points label="cell" points="{own}"/></image>'
        for name, own in listed.items()
    )
    (root / "annotations.xml").write_text(f"<annotations>{''.join(images)}</annotations>")


def cell_counter(root):
    for name, own in POINTS.items():
        markers = (f"<Marker><MarkerX>{x}</MarkerX><MarkerY>{y}</MarkerY></Marker>" for x, y in own)
        kind = f"<Marker_Type><Type>1</Type><Name>cell</Name>{''.join(markers)}</Marker_Type>"
        (root / f"CellCounter_{name}.xml").write_text(
            f"<CellCounter_Marker_File><Marker_Data>{kind}</Marker_Data></CellCounter_Marker_File>"
        )


def rois(root):
    def roi(points, name):
        made = ImagejRoi.frompoints(points, name=name)
        made.roitype = ROI_TYPE.POINT
        return made

    roi(POINTS["a"], "all").tofile(root / "images/a.roi")
    roiwrite(root / "images/b_RoiSet.zip", [roi([at], f"{at[0]}") for at in POINTS["b"]])


@pytest.fixture
def root(tmp_path):
    (tmp_path / "images").mkdir()
    for seed, name in enumerate(POINTS):
        noise = np.random.default_rng(seed).integers(256, size=(30, 40), dtype=np.uint8)
        Image.fromarray(noise).save(tmp_path / f"images/{name}.png")
    return tmp_path


@pytest.mark.parametrize("write", [table, dot_images, labelme, cvat, cell_counter, rois])
def test_every_format_gives_the_same_points(write, root):
    write(root)
    data = open_data("localize", root).for_training()
    for sample, own in zip(data.samples, POINTS.values(), strict=True):
        assert sample.objects.boxes.tolist() == [[x, y, x, y] for x, y in own]
        assert sample.objects.reach == 2  # a twentieth of the image
    assert data.classes == (("object",) if write in (table, dot_images, rois) else ("cell",))


def test_a_table_may_have_classes_and_empty_images(root):
    (root / "points.csv").write_text("image,x,y,class\na.png,1,2,cat\na.png,5,6,dog\nb.png,,,\n")
    first, second = open_data("localize", root).for_training().samples
    assert (first.objects.labels, second.objects.labels) == (("cat", "dog"), ())


def test_points_outside_or_beside_boxes_or_for_another_app_are_refused(root):
    table(root)
    with pytest.raises(DataError, match="localize"):
        open_data("segment", root).for_training()
    (root / "points.csv").write_text("image,x,y\na.png,4,35\nb.png,1,1\n")
    with pytest.raises(DataError, match=r"line 2 .* outside the 40×30 image"):
        open_data("localize", root).for_training()
    (root / "points.csv").unlink()
    labelme(root)
    box = {"label": "cell", "shape_type": "rectangle", "points": [[1, 1], [9, 9]]}
    (root / "images/b.json").write_text(json.dumps({"shapes": [box]}))
    with pytest.raises(DataError, match=r"a.png is labelled with points, and .*b.png with boxes"):
        open_data("localize", root).for_training()
