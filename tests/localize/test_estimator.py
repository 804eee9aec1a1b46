from collections import Counter

import numpy as np
import pytest
from PIL import Image, ImageDraw
from tiny_data import Notes, estimator, examples

from visionstruct import Localizer
from visionstruct.datasets.records import Objects
from visionstruct.errors import OptionError
from visionstruct.metrics.detection import box_overlaps

pytestmark = pytest.mark.slow


def test_boxes_too_small_for_the_grid_are_announced():
    images, truths = examples("localize")
    speck = Objects(np.array([[10.0, 10, 12, 12]]), ("cup",), np.zeros(1, bool))
    notes = Notes()
    estimator("localize", progress=notes).fit(images, [speck, *truths[1:]])
    assert any(
        "best possible overlap is 0.0" in line and "--grid 40" in line for line in notes.lines
    )


def specks(count, seed, size=(128, 96), scale=1.0):
    """Rings, and bars that lie either way, of about 14 pixels on a noisy ground."""
    random, images, truths = np.random.default_rng(seed), [], []
    for _ in range(count):
        picture, objects, step = Image.new("L", size, 100), [], round(32 * scale)
        pen = ImageDraw.Draw(picture)
        for corner in np.ndindex(size[0] // step, size[1] // step):
            label, middle = (
                random.choice(["ring", "bar", "", ""]),
                step * (np.add(corner, random.uniform(0.4, 0.6, 2))),
            )
            half = scale * (np.array([7, 7]) if label == "ring" else random.permutation([10, 4]))
            box = np.rint([*(middle - half), *(middle + half)])
            if label:
                draw = pen.ellipse if label == "ring" else pen.rectangle
                draw(
                    (box - (0, 0, 1, 1)).tolist(),
                    220 if label == "bar" else None,
                    220,
                    round(2 * scale),
                )
                objects.append((str(label), box))
        images.append(
            (np.array(picture) + random.normal(0, 10, size[::-1])).clip(0, 255).astype(np.uint8)
        )
        truths.append(objects)
    return images, truths


@pytest.fixture(scope="module")
def model():
    return Localizer(C=300, jobs=1, components=2, progress=Notes()).fit(*specks(16, 0))


def test_small_objects_are_found_with_dihedral_augmentation_and_components(model):
    assert model.score(*specks(6, 1)) > 0.95
    plan = {decision.subject: decision.choice for decision in model.training_.plan}
    assert plan["Rotated copies"] == "by 90°"
    assert len(model._model.predictor.proposer.models[0].templates.owned) == 2
    assert set(map(str, model.training_.plan)) <= set(model.progress.lines)


def test_a_large_image_has_each_object_once_across_tiles_and_classes(model):
    [image], [objects] = specks(1, 2, (704, 640))
    [found] = model.predict([image], threshold=0)
    overlaps = box_overlaps(np.array([box for _, box in objects]), found.boxes)
    assert len(objects) > 200
    assert (overlaps > 0.3).sum(axis=1).max() == 1
    assert model.score([image], [objects]) > 0.95


@pytest.mark.parametrize("scale", [0.7, 2])
def test_sizes_that_were_not_shown_are_found(model, scale):
    assert model.score(*specks(4, 3, scale=scale)) > 0.8


def test_probabilities_rank_as_scores_and_thresholds_give_what_is_asked(model):
    images, truths = specks(6, 1)
    [found] = model.predict(images[:1])
    own = found.only(np.array(found.labels) == "ring")
    assert (np.diff(own.probabilities) <= 0).all()
    assert own.probabilities[0] > 0.8
    kept = sum(len(one.labels) for one in model.predict(images, recall=0.9))
    assert 0.7 < kept / sum(map(len, truths)) < 1.1
    with pytest.raises(OptionError, match="only one of precision and recall"):
        model.predict(images, precision=0.9, recall=0.9)
    with pytest.raises(OptionError, match="at most 1"):
        model.predict(images, precision=90)


def first_columns(path):
    """Without the mark of an unfamiliar image."""
    return [",".join(row.split(",")[:3]) for row in path.read_text().split()]


def test_plain_predictions_count_at_the_default_thresholds(model, command, tmp_path):
    [image], [objects] = specks(1, 4)
    Image.fromarray(image).save(tmp_path / "a.png")
    model.save(tmp_path / "m")
    counts, cuts = Counter(label for label, _ in objects), model.thresholds()
    assert model.count([image]) == [{label: counts[label] for label in ("bar", "ring")}]
    assert Counter(model.predict([image], threshold="auto")[0].labels) == counts
    done = command(
        "localize", "predict", tmp_path / "m", tmp_path / "a.png", "--out", tmp_path / "o"
    )
    assert done.status == 0
    rows = first_columns(tmp_path / "o/counts.csv")[1:]
    assert rows == [f"a.png,{label},{counts[label]}" for label in cuts]
    every = len(model.predict([image])[0].labels)
    assert len((tmp_path / "o/detections.csv").read_text().split()) - 1 == every > len(objects)
    page = (tmp_path / "o/gallery.html").read_text("utf-8").replace("−", "-")
    assert f"bar {cuts['bar']:.3f}, ring {cuts['ring']:.3f}" in page


@pytest.mark.parametrize("format", ["csv", "coco", "voc", "voc-xml"])
def test_a_cut_applies_to_every_format_and_to_the_counts(model, format, command, tmp_path):
    [image], [objects] = specks(1, 4)
    Image.fromarray(image).save(tmp_path / "a.png")
    model.save(tmp_path / "m")
    flags = [
        "--format",
        format,
        "--threshold",
        0,
        *["--probabilities"] * (format in ("csv", "coco")),
    ]
    out = tmp_path / "out"
    assert (
        command(
            "localize", "predict", tmp_path / "m", tmp_path / "a.png", "--out", out, *flags
        ).status
        == 0
    )
    counts = Counter(label for label, _ in objects)
    assert first_columns(out / "counts.csv") == [
        "image,label,count",
        *(f"a.png,{a},{counts[a]}" for a in ("bar", "ring")),
    ]
    [rings] = [
        p
        for p in out.rglob("*")
        if p.match("detections.*") or p.name in ("a.xml", "comp3_det_test_ring.txt")
    ]
    text = rings.read_text()
    assert text.count("\n" if format == "voc" else "ring") == counts["ring"]
    assert ("probability" in text) == ("--probabilities" in flags)


def test_a_large_training_image_is_cut_into_pieces_that_can_be_held_out(monkeypatch):
    monkeypatch.setattr("visionstruct.localize.survey.PIECE_CELLS", 55)
    model = Localizer(C=300, jobs=1, review=False).fit(*specks(2, 5, (384, 288)))
    assert model.is_calibrated
    assert model.score(*specks(3, 1)) > 0.9
