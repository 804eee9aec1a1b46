"""An output folder holds one run, and odd inputs and neighbours do no harm."""

import csv
import io
import json
import os
import subprocess
import sys
import tracemalloc
import zipfile

import numpy as np
import pytest
import tifffile
from frozen_models import FOLDER
from PIL import Image
from segment_scenes import cells
from tiny_data import examples

from visionstruct import load
from visionstruct.datasets.records import Detections, Objects
from visionstruct.metrics.detection import detection_metrics
from visionstruct.persistence.files import atomic_write

pytestmark = pytest.mark.slow


def rows(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def picture(path, task="segment", number=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(examples(task, 1)[0][number]).save(path)
    return path


def test_a_second_run_removes_what_it_does_not_write_and_stops_at_other_images(
    tmp_path, command, model
):
    out, line = tmp_path / "out", ["segment", "predict", model("segment")]
    first, other = picture(tmp_path / "a.png"), picture(tmp_path / "b.png", number=1)
    assert command(*line, first, "--objects", "--out", out).status == 0
    (out / "objects.csv").write_text("corrected")
    done = command(*line, other, "--out", out)
    assert (done.status, "predictions of other images" in done.err) == (1, True)
    assert "earlier run, removed: 2" in command(*line, first, other, "--out", out).err
    left = {path.relative_to(out).as_posix() for path in out.rglob("[!.]*")}
    assert left == {"gallery.html", "masks", "masks/a.png", "masks/b.png", "objects.csv"}


def test_a_second_report_removes_the_first_ones_tables(tmp_path, command, model, folders):
    line = "segment", "evaluate", model("segment"), folders["segment"], "--out", tmp_path / "o"
    assert command(*line, "--objects").status == command(*line).status == 0
    left = {path.name for path in (tmp_path / "o").glob("[!.]*")}
    assert left == {"metrics.json", "report.html", "results.csv"}


def test_training_finishes_when_its_reader_has_left(tmp_path, folders):
    line = (
        "classify",
        "train",
        folders["classify"],
        "--model",
        tmp_path / "m",
        "-C",
        300,
        "--jobs",
        1,
    )
    with subprocess.Popen(
        [sys.executable, "-m", "visionstruct", *map(str, line)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ) as process:
        process.stdout.readline()
        process.stdout.close()
    assert (process.returncode, (tmp_path / "m").exists()) == (0, True)


def test_matching_many_boxes_takes_memory_in_proportion():
    corners = np.reshape(np.indices((60, 60)), (2, -1)).T * 10.0
    boxes, labels = np.hstack([corners, corners + 8]), ("a",) * 3600
    truth, found = (
        Objects(boxes, labels, np.zeros(3600, bool)),
        Detections(boxes, labels, corners[:, 0]),
    )
    tracemalloc.start()
    figures, peak = detection_metrics([truth], [found]), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (figures["mean_ap"], peak < 3600**2 * 8 / 3) == (pytest.approx(1), True)


def test_a_report_says_that_coco_ap_counts_only_a_hundred_boxes(tmp_path, command):
    (tmp_path / "data").mkdir()
    Image.new("L", (200, 200)).save(tmp_path / "data/a.png")
    lines = [
        f"a.png,dot,1,{x + 1},{y + 1},{x + 8},{y + 8}"
        for x in range(0, 150, 10)
        for y in range(0, 150, 10)
    ]
    for path in (tmp_path / "data/boxes.csv", tmp_path / "found.csv"):
        path.write_text("\n".join(["image,label,score,xmin,ymin,xmax,ymax", *lines]))
    done = command(
        "localize", "score", tmp_path / "found.csv", tmp_path / "data", "--out", tmp_path
    )
    assert "COCO AP counts only 100 boxes" in done.err
    assert "no interval from one image" in done.out
    assert json.loads((tmp_path / "metrics.json").read_text())["interval"] is None
    page = (tmp_path / "report.html").read_text()
    assert ("One image gives no interval" in page, "95% interval 1" in page) == (True, False)


def test_a_report_shows_what_the_commonest_class_of_the_test_images_would_score(tmp_path, command):
    counts = {"train/a": 3, "train/b": 1, "test/a": 3, "test/b": 7}
    names = [f"{folder}/{n}.png" for folder, count in counts.items() for n in range(count)]
    for number, name in enumerate(names):
        picture(tmp_path / "data" / name, "classify", number)
    answers = zip(names[4:], "aaa" + "bbbaaaa", strict=True)
    (tmp_path / "p.csv").write_text("\n".join(["image,label", *map(",".join, answers)]))
    done = command("classify", "score", tmp_path / "p.csv", tmp_path / "data", "--out", tmp_path)
    assert "baseline 0.300" in done.out and "Always the commonest class: 0.700" in done.out
    assert "60.0%, which is no better than the 70.0%" in done.err


def test_a_very_long_image_gets_a_thumbnail(tmp_path, command, model):
    Image.fromarray(np.zeros((50, 70_000), "u1")).save(tmp_path / "strip.png")
    assert (
        command(
            "classify", "predict", model("classify"), tmp_path / "strip.png", "--out", tmp_path
        )[0]
        == 0
    )
    assert "data:image" in (tmp_path / "gallery.html").read_text()


@pytest.mark.parametrize("older", [False, True])
def test_an_array_of_the_wrong_shape_is_damage(tmp_path, command, model, older):
    with zipfile.ZipFile(FOLDER / "classify-2.model" if older else model("classify")) as whole:
        members = {name: whole.read(name) for name in whole.namelist()}
    np.save(shorter := io.BytesIO(), np.load(io.BytesIO(members["0.npy"]))[:-1])
    with zipfile.ZipFile(tmp_path / "odd", "w") as archive:
        for name, content in (members | {"0.npy": shorter.getvalue()}).items():
            archive.writestr(name, content)
    image = picture(tmp_path / "a.png", "classify")
    done = command("classify", "predict", tmp_path / "odd", image, "--out", tmp_path)
    assert (done.status, "damaged" in done.err) == (1, True)


def test_a_save_removes_what_a_killed_one_left_and_spares_one_at_work(tmp_path, model):
    with atomic_write(tmp_path / "other") as stream:
        stream.write(b"half")
        stream.flush()
        (tmp_path / ".0123.partial").write_bytes(b"half")
        model("classify")
    assert {path.name for path in tmp_path.iterdir()} == {"model", "other"}


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
@pytest.mark.parametrize("format", ["csv", "voc"])
def test_score_reads_what_predict_wrote_of_a_latin_1_name(tmp_path, command, model, format):
    for label, name in (("0", os.fsdecode(b"caf\xe9.png")), ("1", "b.png")):
        picture(tmp_path / "data" / label / name, "classify", int(label))
    data, out = tmp_path / "data", tmp_path / "out"
    assert (
        command("classify", "predict", model("classify"), data, "--out", out, "--format", format)[0]
        == 0
    )
    assert command("classify", "score", out, data, "--out", tmp_path / "report").status == 0


@pytest.mark.parametrize(("axes", "interval"), [("TYX", 30), ("TZYX", 30), ("ZYX", None)])
def test_each_frame_of_a_time_lapse_gets_the_answer_of_the_same_picture(
    tmp_path, command, axes, interval
):
    images, masks = cells(0)
    frames = [np.atleast_3d(image)[..., 0] for image in images[:4]]
    for folder, planes in (("images", [np.stack([f, f // 2]) for f in frames]), ("masks", masks)):
        (tmp_path / "data" / folder).mkdir(parents=True)
        for n, values in enumerate(planes[:4]):
            tifffile.imwrite(
                tmp_path / f"data/{folder}/{n}.tif",
                np.uint8(values if folder == "images" else values > 0),
                imagej=True,
                metadata={"axes": "ZYX"[-values.ndim :]},
            )
    model = tmp_path / "m"
    flags = "--stack", "max", "--no-mirror"
    assert command("segment", "train", tmp_path / "data", "--model", model, *flags).status == 0
    values = np.stack([np.stack([f // 2, f]) if axes == "TZYX" else f for f in frames])
    stated = {"axes": axes, "unit": "um"} | ({"finterval": interval} if interval else {})
    tifffile.imwrite(tmp_path / "a.tif", values, imagej=True, resolution=(2, 2), metadata=stated)
    line = "segment", "predict", model, tmp_path / "a.tif", "--out", tmp_path / "o"
    assert command(*line, "--stack", "frames").status == 0
    found = rows(tmp_path / "o/counts.csv")
    assert [row["time"] for row in found] == [
        str(float(n * interval)) if interval else "" for n in range(4)
    ]
    areas = [mask.sum() / 4 for mask in load(model).predict(frames)]
    assert [(float(row["area"]), row["unit"]) for row in found] == [(a, "µm") for a in areas]
