"""Reviewing, training, applying and exporting, through the page's server."""

import io
import shutil
import zipfile

import numpy as np
import pytest
from PIL import Image
from segment_scenes import fields
from server.conftest import rows_of
from tiny_data import TASKS, estimator, examples, fitted

from visionstruct import Segmenter
from visionstruct.datasets.loading import open_data
from visionstruct.datasets.options import ReadOptions

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("task", TASKS)
def test_results_are_predicts_own_files_and_the_users_labels_win(
    task, start, folder_of, command, tmp_path
):
    folder = folder_of(examples(task, 1)[0][:4])
    other = shutil.copytree(folder, tmp_path / "other")
    (other / "broken.png").write_text("no picture")
    fitted(task).save(model := tmp_path / "m")
    server = start(task, "label", folder, "--no-browser", "--model", model, "--apply-to", other)
    table, flags = "predictions.csv", []
    if task == "classify":
        server.operate("label", 0, classes=[[server.add_class("=new")]])
    elif task == "localize":
        table, flags = "detections.csv", ["--threshold", "auto"]
        server.operate("put", 0, items=[{"id": "a", "box": [1, 1, 5, 5], "class": 2}])
        server.operate("accept", 0)
        server.operate("put", 1, items=[{"id": "a", "box": [1, 1, 5, 5], "class": 2}])
    else:
        table, flags = "objects.csv", ["--objects"]
        (shown,) = server.call("proposals", images=["00.png"])
        server.operate("accept", 0, proposal=shown)
        server.operate("stroke", 0, radius=200, points=[[1, 1]], of=2)
        server.operate("stroke", 1, radius=1, points=[[1, 1]], of=2)
    assert server.run("results")["status"] == "done"
    ours = server.zip("results")
    assert command(task, "predict", model, folder, "--out", tmp_path / "out", *flags).status == 0
    files = (file for file in (tmp_path / "out").rglob("[!.]*") if file.is_file())
    assert set(ours.namelist()) == {f.relative_to(tmp_path / "out").as_posix() for f in files}

    found, plain = rows_of(ours.read(table)), rows_of((tmp_path / "out" / table).read_bytes())
    predicted = [{key: row[key] for key in plain[0]} for row in found if row["image"] > "02"]
    assert predicted == [row for row in plain if row["image"] > "02"] != []
    (own,) = (row for row in found if row["image"] == "00.png")
    shown = server.call("table", name="results")["rows"]
    second = "predicted" if task == "classify" else "corrected"
    assert [row["source"] for row in shown] == ["labelled", second, "predicted", "predicted"]
    if task == "classify":
        assert (own["label"], shown[0]["values"]) == ("'=new", {"class": "=new"})
    else:
        assert list(shown[0]["values"].values()) == ([0, 1] if task == "localize" else [1, 64 * 48])
    if task == "localize":
        count = [sum(row["image"] == "01.png" for row in rows) for rows in (found, plain)]
        assert count[0] == count[1] + 1
    elif task == "segment":
        masks = ours.open("masks/01.png"), tmp_path / "out/masks/01.png"
        assert [Image.open(mask).getpixel((1, 1)) for mask in masks] == [255, 0]

    assert server.run("other-results")["status"] == "done"
    elsewhere = server.call("table", name="other-results")
    assert [row["source"] for row in elsewhere["rows"]] == ["predicted"] * 4
    assert "broken.png" in elsewhere["left_out"][0][0]
    server.operate("rename", of=2, name="renamed")
    assert server.call("state")["jobs"]["results"]["outdated"] == "classes"
    server.run("results")
    assert b"renamed" in server.zip("results").read("counts.csv" if flags else table)


def test_results_have_todays_classes_and_keep_a_reopened_mask(start, folder_of, tmp_path):
    images, masks = fields()
    folder, model = folder_of(images[:3]), Segmenter(classes="all", grid=16, C=300, jobs=1)
    model.fit(images, masks).save(tmp_path / "m")
    server = start("segment", "label", folder, "--no-browser", "--model", tmp_path / "m")
    server.operate("accept", 0, proposal=server.call("proposals", images=["00.png"])[0])
    server.operate("stroke", 0, radius=200, points=[[1, 1]], of=server.add_class("new"))
    server.operate("reopen", 0)
    server.operate("merge", of=3, into=2)
    assert server.run("results")["status"] == "done"
    first, second, _ = server.call("table", name="results")["rows"]
    areas = [value for column, value in second["values"].items() if "area" in column]
    own = [np.sum(model.predict(images[1:2])[0] == value) for value in model.class_values_]
    assert areas == [own[0], own[1] + own[2], own[3], 0]
    assert (first["source"], first["values"]["new: area, pixels"]) == ("corrected", masks[0].size)


def test_results_and_exports_have_tags(start, folder_of, tmp_path):
    images, labels = examples("classify")
    folder, model = folder_of(images[:3]), estimator("classify", tags=True)
    model.fit(images, [[label] for label in labels]).save(tmp_path / "m")
    server = start("classify", "label", folder, "--no-browser", "--model", tmp_path / "m")
    server.operate("label", 0, classes=[[1, 3]])
    server.operate("label", 1, classes=[[]])
    server.run("results")
    found = [row["values"]["class"] for row in server.call("table", name="results")["rows"]]
    assert found == ["0;7", "", ";".join(model.predict(images[2:3])[0])]
    assert [row["label"] for row in rows_of(server.zip("csv").read("labels.csv"))] == found[:2]


def test_a_job_outlives_its_server_and_its_report_needs_only_the_read_token(
    start, folders, tmp_path
):
    folder = shutil.copytree(folders["classify"] / "train", tmp_path / "data")
    server = start("classify", "label", folder, "--no-browser")
    server.configure()
    server.operate("label", 0, classes=[[1]])
    server.call("job", name="train")
    assert "already" in server.call("job", 400, name="train")["error"]
    server.kill()
    server = start("classify", "label", folder, "--no-browser")
    server.configure()
    state = server.until(lambda state: state["jobs"]["train"]["status"] != "running")
    assert state["jobs"]["train"]["status"] == "done" and not state["jobs"]["train"]["outdated"]
    assert state["report"] and state["applies"] == "full"

    shared, token = state["shared"], state["shared"].removeprefix("/r/")
    for name in "report.html", "results.csv", "metrics.json":
        assert server.request(f"{shared}/report/{name}", token=False)[0] == 200
    path = f"{shared}/report/report.html"
    assert server.request(path, Host="example.invalid")[0] == 403
    assert server.request(path, Origin="http://127.0.0.1:1")[0] == 403
    assert server.request(path, "{}", token=False)[0] == 405
    assert server.request("/r/wrong/report/report.html")[0] == 401
    for name in (
        "report/../settings.json",
        "report/..%2Flabels.csv",
        "jobs/train.log",
        "../api/state",
    ):
        assert server.request(f"{shared}/{name}", token=False)[0] == 404
    assert server.request(f"/api/operate?token={token}", "{}", token=False)[0] == 401
    assert server.request("/", token=False, Authorization=f"Bearer {token}")[0] == 401

    model = folder / "visionstruct-labels/classify/trained.model"
    before = model.read_bytes()
    server.operate("rename", of=1, name="zero")
    assert server.call("job", name="train")["jobs"]["train"]["outdated"] == "classes"
    server.call("job", name="train", stop=True)
    state = server.until(lambda state: state["jobs"]["train"]["status"] == "stopped")
    assert state["report"] and model.read_bytes() == before


def truth_of(task, sample):
    if task == "segment":
        return sample.mask.read().tobytes()
    if task == "classify":
        return sample.label
    return sorted(zip(sample.objects.labels, sample.objects.boxes.round(1).tolist(), strict=True))


@pytest.mark.parametrize("task", TASKS)
def test_every_export_reads_back_as_the_labels(task, start, folders, tmp_path):
    folder = shutil.copytree(folders[task] / "train", tmp_path / "data")
    server = start(task, "label", folder, "--no-browser")
    server.configure()

    def labels(root):
        samples = open_data(task, root, ReadOptions()).for_training().samples
        return {one.image.read().tobytes(): truth_of(task, one) for one in samples}

    for format in server.call("state")["formats"]:
        zipfile.ZipFile.extractall(server.zip(format), tmp_path / format)
        assert labels(tmp_path / format) == labels(folder), format


@pytest.mark.parametrize("task", TASKS)
def test_a_review_shows_a_wrong_label_first(task, start, folders, tmp_path):
    folder = shutil.copytree(folders[task] / "train", tmp_path / "data")
    fitted(task).save(tmp_path / "m")
    server = start(task, "label", folder, "--no-browser", "--model", tmp_path / "m")
    server.call("documents", images=server.call("state")["names"])
    count, name = len(server.call("review", **{"class": 2})), server.name(1)
    if task == "classify":
        server.operate("label", name, classes=[[2]])
    elif task == "localize":
        server.operate("put", name, items=[{"id": "wrong", "box": [0, 0, 9, 20], "class": 2}])
    else:
        server.operate("stroke", name, radius=200, points=[[1, 1]], of=2)
    first, *rest = server.call("review", **{"class": 2})
    assert (first["image"], len(rest)) == (name, count - (task == "segment"))
    assert first["doubt"] > 0 > np.median([card["doubt"] for card in rest])
    query = {"classify": "", "localize": "box=0,0,9,20", "segment": "mask=1"}[task]
    picture = Image.open(io.BytesIO(server.request(f"/thumbnail/{first['picture']}?{query}")[1]))
    assert (picture.height > picture.width) == (task == "localize")


def test_a_report_on_accepted_masks_does_not_call_them_strokes(start, folders, command, tmp_path):
    folder = shutil.copytree(folders["segment"] / "train", tmp_path / "data")
    fitted("segment").save(model := tmp_path / "m")
    server = start("segment", "label", folder, "--no-browser", "--model", model)
    server.operate("stroke", 0, radius=1, points=[[1, 1]], of=1)
    line = "segment", "evaluate", model, folder, "--out", tmp_path / "out", "--keep-copies"
    assert (whole := command(*line)).status == 0 and "painted" not in whole.err
    server.operate("reopen", 0)
    assert "Only painted pixels are scored, in 1 of 12 images" in command(*line).err
