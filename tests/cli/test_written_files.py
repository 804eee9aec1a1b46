"""What the commands write opens in other tools, spares the user's files, and is never truth."""

import errno
import io
import json
import shutil
import sys

import numpy as np
import pytest
from PIL import Image, PngImagePlugin
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from tiny_data import examples, fitted

from visionstruct.classify import estimator
from visionstruct.cli.main import main
from visionstruct.datasets.files.outputs import GrowingFile, Outputs
from visionstruct.datasets.loading import open_data
from visionstruct.datasets.options import ReadOptions
from visionstruct.errors import DataError
from visionstruct.localize.detector import Detector
from visionstruct.persistence.files import atomic_write

pytestmark = pytest.mark.slow


def copied(folders, task, tmp_path):
    return shutil.copytree(folders[task] / "test", tmp_path / "data")


def test_pycocotools_scores_our_file_against_the_data(command, model, folders, tmp_path):
    data = copied(folders, "localize", tmp_path)
    ids, truths = {"coin": 17, "cup": 4}, examples("localize", 1)[1]
    found = [
        (n, *pair)
        for n, t in enumerate(truths)
        for pair in zip(t.labels, t.boxes.tolist(), strict=True)
    ]
    document = {
        "info": {},
        "images": [{"id": 100 + n, "file_name": f"{n}.png"} for n in range(len(truths))],
        "categories": [{"id": key, "name": name} for name, key in ids.items()],
        "annotations": [
            {"id": k, "image_id": 100 + n, "category_id": ids[label], "iscrowd": 0, "area": 1}
            | {"bbox": [x0, y0, x1 - x0, y1 - y0]}
            for k, (n, label, (x0, y0, x1, y1)) in enumerate(found, start=1)
        ],
    }
    (data / "annotations").mkdir()
    (data / "annotations/instances.json").write_text(json.dumps(document))
    arguments = model("localize"), data / "images", "--out", tmp_path / "out"
    assert command("localize", "predict", *arguments, "--format", "coco").status == 0
    truth = COCO(data / "annotations/instances.json")
    scorer = COCOeval(truth, truth.loadRes(str(tmp_path / "out/detections.json")), "bbox")
    scorer.evaluate(), scorer.accumulate(), scorer.summarize()
    ours = fitted("localize").score(*examples("localize", 1))
    assert scorer.stats[1] == pytest.approx(ours, abs=0.02) and ours > 0.3


def test_voc_results_have_bare_ids(command, model, folders, tmp_path):
    arguments = model("localize"), folders["localize"] / "test", "--out", tmp_path
    command("localize", "predict", *arguments, "--format", "voc")
    assert (tmp_path / "comp3_det_test_cup.txt").read_text().split()[0] == "0"


def test_masks_corrected_or_accepted_become_truth(command, model, folders, tmp_path):
    data = copied(folders, "segment", tmp_path)
    for name in ("0.png", "1.png"):
        (data / "masks" / name).unlink()
    predict = "segment", "predict", model("segment"), data / "images", "--out"
    assert command(*predict, data / "out").status == command(*predict, data / "out").status == 0
    assert len(open_data("segment", data).check(None).unusable) == 2
    assert "untouched predictions, left out: 12" in command("segment", "inspect", data).out

    with Image.open(data / "out/masks/0.png") as predicted:  # an editor may keep the metadata
        corrected, kept = 255 - np.asarray(predicted), PngImagePlugin.PngInfo()
        for key, value in predicted.text.items():
            kept.add_text(key, value)
    Image.fromarray(corrected).save(data / "out/masks/0.png", pnginfo=kept)
    refused = command(*predict, data / "out")
    assert (refused.status, "0.png exists" in refused.err) == (1, True)

    shutil.move(data / "out/masks/0.png", data / "masks")
    shutil.copy(data / "out/masks/1.png", data / "masks")
    samples = open_data("segment", data).load(None).samples
    np.testing.assert_array_equal(samples[0].mask.read(), corrected // 255)
    assert (len(samples), command(*predict, data).status) == (12, 1)
    options = "--model", tmp_path / "grown", "-C", 300, "--grid", 20
    assert command("segment", "train", data, *options).status == 0


@pytest.mark.parametrize("format", ["voc-xml", "csv"])
def test_corrected_boxes_become_truth(command, model, folders, tmp_path, format):
    data = copied(folders, "localize", tmp_path)
    for path in data.rglob("*.xml"):
        path.unlink()
    predict = (
        "localize",
        "predict",
        model("localize"),
        data / "images",
        "--format",
        format,
        "--out",
        data,
    )
    command(*predict)
    with pytest.raises(DataError, match=r"untouched predictions.*copy them"):
        open_data("localize", data)
    for path in [*data.rglob("*.xml"), *data.glob("*.csv")]:
        path.write_text(path.read_text().replace("cup", "mug") + "\n")
    options = ReadOptions(min_score=0) if format == "csv" else ReadOptions()
    assert "mug" in open_data("localize", data, options).load(None).classes
    assert command(*predict).status == 1


def test_an_out_inside_the_images_is_not_the_next_input(command, model, folders, tmp_path):
    images = copied(folders, "segment", tmp_path) / "images"
    for _ in range(2):
        command("segment", "predict", model("segment"), images, "--out", images / "out")
    assert len(list((images / "out").rglob("*.png"))) == 12


@pytest.mark.parametrize(
    ("action", "name"), [("predict", "predictions.csv"), ("evaluate", "metrics.json")]
)
def test_a_file_of_the_users_is_kept(command, model, folders, tmp_path, action, name):
    (tmp_path / name).write_text("mine")
    result = command("classify", action, model("classify"), folders["classify"], "--out", tmp_path)
    assert (result.status, name in result.err, (tmp_path / name).read_text()) == (1, True, "mine")


@pytest.mark.parametrize(
    ("task", "format", "name"),
    [("classify", "csv", "predictions.csv"), ("localize", "coco", "detections.json")],
)
def test_a_stopped_predict_keeps_what_it_finished(
    command, model, folders, tmp_path, monkeypatch, task, format, name
):
    place = {"classify": (estimator, "extract"), "localize": (Detector, "__call__")}[task]
    real, done = getattr(*place), set()

    def stopping(extractor, view):
        if len(seen := done | {view.name}) > 20:
            raise KeyboardInterrupt
        done.update(seen)
        return real(extractor, view)

    predict = (
        task,
        "predict",
        model(task),
        folders[task],
        "--format",
        format,
        "--jobs",
        1,
        "--out",
        tmp_path,
    )
    with monkeypatch.context() as patch:
        patch.setattr(*place, stopping)
        assert command(*predict).status == 130
    text = (tmp_path / name).read_text()
    if task == "classify":
        assert {line.split(",")[0] for line in text.splitlines()[1:]} == done
    else:
        assert {record["file_name"] for record in json.loads(text)} == done
    assert command(*predict).status == 0


def test_a_failed_write_names_its_file_and_what_is_left(tmp_path):
    def fail():
        with atomic_write(tmp_path / "a"):
            raise OSError(errno.EFBIG, "File too large")

    with pytest.raises(OSError, match=r"File too large.*no file was left.*a'"):
        fail()
    (tmp_path / "a").write_text("old")
    with pytest.raises(OSError, match="the earlier file is intact"):
        fail()


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on a file's size is Linux's")
def test_a_full_disk_leaves_whole_rows(tmp_path):
    import resource

    file, before = (
        GrowingFile(Outputs(tmp_path), "a", b"[", b"]"),
        resource.getrlimit(resource.RLIMIT_FSIZE),
    )
    file.add(b"1")
    with pytest.raises(OSError, match="finished are kept"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, before[1]))
        try:
            file.add(b",2" * 1000)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert (file.path.read_text(), Outputs(tmp_path).is_untouched("a")) == ("[1]", True)


def test_predictions_for_another_split_are_named(command, model, folders, tmp_path):
    data = folders["segment"]
    command(
        "segment", "predict", model("segment"), data / "train/images", "--out", tmp_path / "train"
    )
    result = command("segment", "score", tmp_path / "train", data, "--out", tmp_path / "a")
    assert "names the split train" in result.err
    shutil.copytree(tmp_path / "train/masks", tmp_path / "all/masks/train/images")
    result = command("segment", "score", tmp_path / "all", data, "--out", tmp_path / "b")
    assert (result.status, "they are of the split train" in result.err) == (1, True)


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (3, 2)])
def test_boxes_in_a_tiny_image_are_valid(shape):
    [found] = fitted("localize").predict([np.full(shape, 90, "u1")])
    assert (found.boxes[:, 2:] - found.boxes[:, :2] >= 1 - 1e-9).all()
    assert (found.boxes >= 0).all() and (found.boxes[:, 2:] <= shape[::-1]).all()


def test_a_name_that_the_terminal_cannot_show_is_escaped(tmp_path, monkeypatch):
    for label in ("猫", "dog"):
        (tmp_path / label).mkdir()
        Image.new("L", (8, 8)).save(tmp_path / label / "1.png")
    monkeypatch.setattr(sys, "stdout", stream := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    with pytest.raises(SystemExit, match="0"):
        main(["classify", "inspect", str(tmp_path)])
    stream.flush()
    assert b"\\u732b: 1" in stream.buffer.getvalue()
