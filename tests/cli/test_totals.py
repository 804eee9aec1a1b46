"""`predict --check` and `total`, and the count errors of a report."""

import csv
import json
import shutil

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from tiny_data import estimator, examples

pytestmark = pytest.mark.slow

COUNTING = pytest.mark.parametrize("task", ["segment", "localize"])


def rows(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def true_counts(task, seed):
    count = (lambda m: ndimage.label(m, np.ones((3, 3)))[1]) if task == "segment" else len
    return [count(getattr(truth, "labels", truth)) for truth in examples(task, seed)[1]]


@pytest.fixture
def drawn(command, model, folders, tmp_path):
    def run(task, size, *images, path=None):
        images = images or [folders[task] / "test" / "images"]
        flags = ["--objects"] * (task == "segment")
        line = task, "predict", path or model(task), *images, *flags, "--jobs", 1
        assert command(*line, "--check", size, "--out", tmp_path / "out").status == 0
        return (tmp_path / "out" / "to-check.txt").read_text().splitlines()

    return run


@COUNTING
def test_a_draw_repeats_and_a_larger_one_holds_it(task, drawn):
    first = drawn(task, 4)
    assert len(set(first)) == 4
    assert first != sorted(first) and drawn(task, 4) == first == drawn(task, 7)[:4]


@COUNTING
def test_checking_every_image_gives_the_true_total(task, drawn, command, folders, tmp_path):
    drawn(task, 99)  # train and test use the same names
    assert command(task, "total", tmp_path / "out", folders[task]).status == 0
    last, true = rows(tmp_path / "out" / "totals.csv")[-1], true_counts(task, 1)
    assert list(last) == ["label", "predicted", "estimate", "low", "high", "checked"]
    assert last["label"] == ("foreground" if task == "segment" else "all classes")
    assert [int(value) for value in list(last.values())[2:]] == [*[sum(true)] * 3, len(true)]
    counted = sum(int(row["count"]) for row in rows(tmp_path / "out" / "counts.csv"))
    assert int(last["predicted"]) == counted


@COUNTING
def test_training_images_are_known_and_never_drawn(task, drawn, command, folders, tmp_path):
    splits = [folders[task] / split / "images" for split in ("train", "test")]
    path = tmp_path / "from-files.model"
    trained = estimator(task).fit(
        [splits[0] / f"{n}.png" for n in range(len(examples(task)[0]))], examples(task)[1]
    )
    trained.save(path)
    names = drawn(task, 99, *splits, path=path)
    assert len(names) == len(true_counts(task, 1))
    assert all(name.startswith("test/") for name in names)
    said = command(task, "total", tmp_path / "out", folders[task]).err
    assert f"{len(true_counts(task, 0))} are known from training, and 0 are estimated" in said
    last = rows(tmp_path / "out" / "totals.csv")[-1]
    assert int(last["low"]) == int(last["high"]) == sum(true_counts(task, 0) + true_counts(task, 1))


@COUNTING
def test_missing_labels_are_named(task, drawn, command, folders, tmp_path):
    first, second, *_ = drawn(task, 4)
    data = shutil.copytree(folders[task] / "test", tmp_path / "data")
    label = f"masks/{first}" if task == "segment" else f"images/{first[:-4]}.xml"
    (data / label).unlink()
    shutil.copy(folders[task] / "train" / "images" / second, data / "images" / second)
    done = command(task, "total", tmp_path / "out", data)
    assert done.status == 1 and "for 2 of the 4 images" in done.err
    assert f"\n  {first}: has no" in done.err
    assert f"\n  {second}: the labelled image of that name is another file" in done.err
    assert not (tmp_path / "out" / "totals.csv").exists()


def test_an_image_without_a_yolo_file_is_not_taken_as_checked(drawn, command, folders, tmp_path):
    names, data = drawn("localize", 3), tmp_path / "data"
    shutil.copytree(folders["localize"] / "test" / "images", data / "images")
    for xml in data.glob("images/*.xml"):
        xml.unlink()
    (data / "labels").mkdir()
    (data / "data.yaml").write_text("names: [coin, cup]\n")
    for name in names[1:]:
        (data / "labels" / f"{name[:-4]}.txt").write_text("0 0.5 0.5 0.2 0.2\n")
    assert f"{names[0]}: has no labels" in command("localize", "total", tmp_path / "out", data).err
    (data / "labels" / f"{names[0][:-4]}.txt").touch()
    assert command("localize", "total", tmp_path / "out", data).status == 0


def test_a_draw_from_which_images_were_struck_is_refused(drawn, command, folders, tmp_path):
    names = drawn("localize", 5)
    (tmp_path / "out" / "to-check.txt").write_text("\n".join(names[1:]))
    done = command("localize", "total", tmp_path / "out", folders["localize"])
    assert done.status == 1 and names[0] in done.err and "no random sample" in done.err


def test_any_tools_counts_are_corrected_class_by_class(command, tmp_path):
    """The model counts half of the dots, and three too many bars."""
    names = [f"{n}.png" for n in range(30)]
    for folder in ("images", "masks", "out"):
        (tmp_path / folder).mkdir()
    for n, name in enumerate(names[:20]):
        mask = np.zeros((16, 64), np.uint8)
        mask[2:6, : 8 * (2 + 2 * (n % 2))].reshape(4, -1, 8)[..., :4] = 1
        mask[10:14, 2:30] = 2
        Image.fromarray(mask).save(tmp_path / "masks" / name)
        Image.fromarray(100 * mask + n).save(tmp_path / "images" / name)
    (tmp_path / "classes.txt").write_text("background\ndot\nbar\n")
    lines = [f"{name},dot,{1 + n % 2}\n{name},bar,4\n" for n, name in enumerate(names)]
    (tmp_path / "out" / "counts.csv").write_text("image,label,count\n" + "".join(lines))
    (tmp_path / "out" / "to-check.txt").write_text("\r\n".join(names[:20]), "utf-8-sig")
    data = "--images", tmp_path / "images", "--masks", tmp_path / "masks"
    assert command("segment", "total", tmp_path / "out", tmp_path, *data).status == 0
    found = rows(tmp_path / "out" / "totals.csv")
    assert [(row["label"], row["predicted"], row["estimate"]) for row in found] == [
        ("dot", "45", "90"),
        ("bar", "120", "30"),
        ("all classes", "165", "120"),
    ]
    assert all(int(row["low"]) < int(row["estimate"]) < int(row["high"]) for row in found)


def test_wrong_uses_say_what_to_type(command, model, folders, tmp_path):
    line = "segment", "predict", model("segment"), folders["segment"], "--out", tmp_path / "out"
    assert "--check needs --objects" in command(*line, "--check", 5).err
    assert "at least 2" in command(*line, "--objects", "--check", 1).err
    assert "predict --check N" in command("segment", "total", tmp_path, folders["segment"]).err


@COUNTING
def test_evaluate_counts_as_predict_does(task, command, model, folders, tmp_path):
    flags, path = ["--jobs", 1, *["--objects"] * (task == "segment")], model(task)
    images, report = folders[task] / "test" / "images", tmp_path / "report"
    command(task, "predict", path, images, *flags, "--out", tmp_path / "out")
    command(task, "evaluate", path, folders[task], *flags, "--keep-copies", "--out", report)
    true = np.array(true_counts(task, 1))
    found = np.zeros(len(true))
    for row in rows(tmp_path / "out" / "counts.csv"):
        found[int(row["image"][:-4])] += int(row["count"])
    for row in rows(report / "results.csv"):
        n = int(row["image"].rpartition("/")[2][:-4])
        assert (int(row["true_objects"]), int(row["predicted_objects"])) == (true[n], found[n])
    metrics = json.loads((report / "metrics.json").read_text())
    assert metrics["count_error"] == pytest.approx(np.abs(found - true).mean())
    assert metrics["count_bias"] == pytest.approx(found.sum() / true.sum() - 1)
