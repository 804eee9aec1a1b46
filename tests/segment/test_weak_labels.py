"""Learning masks from strokes and from boxes."""

import json

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from segment_scenes import cells, fields
from tiny_data import Notes, estimator

from visionstruct.datasets.images.opening import as_image
from visionstruct.datasets.loading import open_data
from visionstruct.datasets.options import ReadOptions
from visionstruct.datasets.predictions.voc_xml import write_voc_xml
from visionstruct.errors import DataError
from visionstruct.features.classic.colour import has_colour, mostly_in_colour
from visionstruct.features.views import View
from visionstruct.segment.weak.hints import choices_of
from visionstruct.segment.weak.truth import strokes_on_sites

pytestmark = pytest.mark.slow

STROKES = ReadOptions(strokes=True)


def painted(labels):
    """A few rows, away from every boundary, with each class's number plus one."""
    inner = ndimage.maximum_filter(labels, 5) == ndimage.minimum_filter(labels, 5)
    return ((labels + 1) * inner * (np.arange(len(labels)) % 16 < 2)[:, None]).astype(np.uint8)


def boxes_of(numbers):
    return [(x.start, y.start, x.stop, y.stop) for y, x in ndimage.find_objects(numbers)]


def write(folder, kind, arrays, suffix="png"):
    (folder / kind).mkdir(parents=True, exist_ok=True)
    for n, array in enumerate(arrays):
        Image.fromarray(array).save(folder / kind / f"{n}.{suffix}")
    return folder


def test_strokes_on_one_image_find_the_boundaries():
    (images, masks), notes = cells(), Notes()
    strokes = [painted((masks[0] > 0).astype(int)), *[None] * 5]
    model = estimator("segment", strokes=True, grid="auto", progress=notes).fit(images, strokes)
    assert model.training_.images == 1
    assert model.score(*cells(1)) > 0.8
    assert any(line.startswith("Grid: ") for line in notes.lines)
    assert len(model.predict_objects(cells(1)[0][:1])[0].labels) == 6


def test_a_corrected_mask_teaches_the_ground_that_strokes_lack():
    images, masks = cells()
    labels = [painted((masks[0] > 0).astype(int)) & 2, masks[1].astype(np.uint16)]
    model = estimator("segment", strokes=True, grid="full").fit(images[:2], labels)
    assert model.score(*cells(1)) > 0.8


def test_strokes_of_several_classes_keep_their_values_and_score_against_whole_masks():
    def numbers(masks):
        return [np.searchsorted([3, 7, 20], mask).astype(np.uint8) for mask in masks]

    images, masks = fields()
    model = estimator("segment", strokes=True, classes="all", grid=24)
    model.fit(images, list(map(painted, numbers(masks))))
    assert model.class_values_ == (1, 2, 3, 4)
    assert model.score(fields(1)[0], numbers(fields(1)[1])) > 0.75


@pytest.mark.parametrize(
    ("kind", "values", "suffix"),
    [("u1", (1, 2), "png"), ("i4", (1, 2), "tif"), ("u1", (127, 255), "png")],
)
def test_label_images_are_read_as_tools_export_them(kind, values, suffix, tmp_path):
    strokes = painted((cells()[1][0] > 0).astype(int))
    write(tmp_path, "images", cells()[0])
    write(tmp_path, "labels", [np.array([0, *values], kind)[strokes]], suffix)
    dataset = open_data("segment", tmp_path, STROKES).for_training()
    [sample] = dataset.samples
    assert np.array_equal(sample.mask.labels(), strokes.astype(int) - 1)
    assert "images without strokes, left out: 5" in dataset.notes


def test_labelme_lines_and_points_are_strokes(tmp_path):
    write(tmp_path, "images", cells()[0][:2])

    def drawn(ground):
        line = {"label": ground, "shape_type": "linestrip", "points": [[2, 5], [30, 5]]}
        point = {"label": "cell", "shape_type": "point", "points": [[40, 40]]}
        (tmp_path / "images/0.json").write_text(json.dumps({"shapes": [line, point]}))
        return open_data("segment", tmp_path, STROKES).for_training().samples

    [sample] = drawn("Background")
    assert sample.mask.labels()[[5, 40, 9, 60], [10, 40, 10, 60]].tolist() == [0, 1, -1, -1]
    with pytest.raises(DataError, match="ground is unclear"):
        drawn("dish")
    with pytest.raises(DataError, match=r"0\.json"):
        drawn(None)


def test_strokes_of_one_class_or_another_size_get_a_message(command, tmp_path):
    strokes = painted((cells()[1][0] > 0).astype(int))
    write(tmp_path, "images", cells()[0][:2])
    for bad, cause in (
        (strokes & 2, "only one class (2)"),
        (strokes[::2, ::2], "strokes are 48×36"),
    ):
        write(tmp_path, "masks", [bad])
        result = command("segment", "train", tmp_path, "--strokes", "--model", tmp_path / "m")
        assert (result.status, cause in result.err) == (1, True)
        with pytest.raises(DataError, match=cause[:14]):
            estimator("segment", strokes=True).fit(cells()[0][:1], [bad])


def test_colour_counts_only_if_most_painted_images_have_it():
    grey, red = (View(as_image(np.full((8, 8, 3), c, np.uint8))) for c in (90, (200, 0, 0)))
    assert has_colour([grey, grey, red])
    assert not mostly_in_colour([grey, grey, red])
    assert mostly_in_colour([grey, red, red])


def test_a_thin_stroke_survives_a_coarse_grid():
    labels = np.full((40, 40), -1, np.int16)
    labels[7], labels[30, 3] = 1, 0
    assert strokes_on_sites(labels, (2, 2)).tolist() == [[1, 1], [0, -1]]


def test_what_boxes_fix_reaches_their_sides_and_leaves_the_rest_hidden():
    labels = np.zeros((14, 16), np.int16)
    labels[2:11, 3:12] = 2 * (np.hypot(*np.ogrid[-4:5, -4:5]) < 4.3)
    choices = choices_of(labels, np.array([[3.0, 2, 12, 11]]), np.array([2]))
    assert boxes_of((labels > 0) * (choices == 0) * 1) == [(3, 2, 12, 11)]
    assert boxes_of(choices // 2) == [(3, 2, 12, 11)]
    assert (choices == 2).sum() >= 81 - 18


@pytest.mark.parametrize(
    "options", [{"classes": "all"}, {"pairwise": "any"}, {"kernel": "intersection", "grid": 24}]
)
def test_boxes_go_with_the_other_options(options):
    images, masks = cells()
    model = estimator("segment", **{"from_boxes": True, "grid": "auto", **options})
    model.fit(images, [[("cell", box) for box in boxes_of(mask)] for mask in masks])
    found, true = np.array(model.predict(cells(1)[0])) > 0, np.array(cells(1)[1]) > 0
    assert (found & true).sum() / (found | true).sum() > (0.5 if "kernel" in options else 0.85)


def test_boxes_teach_masks_and_how_to_split_objects(command, tmp_path):
    images, masks = cells()
    write(tmp_path / "data", "images", images)
    for n, (image, mask) in enumerate(zip(images, masks, strict=True)):
        boxes = np.array(boxes_of(mask))
        write_voc_xml(
            tmp_path / f"data/annotations/{n}.xml", as_image(image), ["cell"] * len(boxes), boxes
        )
    train = "segment", "train", tmp_path / "data", "--from-boxes", "--model", tmp_path / "m"
    assert "needs true masks" in command(*train, "--holdout", 0.2, "--out", tmp_path).err
    assert command(*train, "--jobs", 1).status == 0
    write(write(tmp_path / "test", "images", cells(1)[0]), "masks", cells(1)[1])
    assert (
        command(
            "segment",
            "evaluate",
            tmp_path / "m",
            tmp_path / "test",
            "--objects",
            "--out",
            tmp_path / "out",
        ).status
        == 0
    )
    metrics = json.loads((tmp_path / "out/metrics.json").read_text())
    assert metrics["foreground_iou"] > 0.85  # the boxes themselves give 0.8
    assert metrics["object_f1"] > 0.8


def test_the_least_confident_images_are_ranked_first(command, tmp_path):
    images, masks = cells()
    estimator("segment", strokes=True, grid="full").fit(
        images[:2], [painted((m > 0).astype(int)) for m in masks[:2]]
    ).save(tmp_path / "m")
    faint = (
        (images[3] * 0.35 + 50 + np.random.default_rng(0).normal(0, 25, images[3].shape))
        .clip(0, 255)
        .astype(np.uint8)
    )
    write(tmp_path, "new", [images[2], faint, images[4]])
    assert (
        command(
            "segment",
            "predict",
            tmp_path / "m",
            tmp_path / "new",
            "--confidence",
            "--out",
            tmp_path / "out",
        ).status
        == 0
    )
    assert (tmp_path / "out/confidence.csv").read_text().split()[1].startswith("1.png,")
