import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image
from tiny_data import TASKS
from typer.main import get_command

from visionstruct import __version__, load
from visionstruct.cli.main import app

ROOT = Path(__file__).parents[2]
MODELS = {task: ROOT / "tests" / "models" / f"{task}-1.model" for task in TASKS}
QUICK = {
    "classify": ["-C", 300],
    "segment": ["-C", 300, "--grid", 20],
    "localize": ["-C", 300, "--grid", 20],
}
KEYS = {
    "classify": ["accuracy", "mean_class_accuracy", "mean_ap"],
    "segment": ["pixel_accuracy", "foreground_iou", "mean_iou"],
    "localize": ["mean_ap", "mean_ap_11point", "corloc", "mean_iou"],
}


def metrics(folder):
    return json.loads((folder / "metrics.json").read_text())


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.slow
def test_from_a_folder_to_a_model_predictions_and_a_report(task, command, folders, tmp_path):
    data, model = folders[task], tmp_path / "new" / "model"
    inspected = command(task, "inspect", data, "--out", tmp_path)
    assert "Split train" in inspected.out
    assert (tmp_path / "inspect.html").exists()
    training = command(task, "train", data, "--model", model, *QUICK[task], "--verbose")
    assert (training.status, "gap" in training.err) == (0, True)
    assert list(model.parent.iterdir()) == [model]
    assert command(task, "evaluate", model, data, "--out", tmp_path / "own").status == 0
    own = metrics(tmp_path / "own")
    assert own[own["headline"]] > own["baseline"][own["headline"]] + 0.1

    images = data / "test" / ("" if task == "classify" else "images")
    for number, writing in enumerate([[], *([["--format", "voc"]] if task != "segment" else [])]):
        out, scored = tmp_path / f"predicted{number}", tmp_path / f"scored{number}"
        assert command(task, "predict", model, images, "--out", out, *writing).status == 0
        assert (out / "gallery.html").exists()
        assert command(task, "score", out, data, "--out", scored).status == 0
        assert [metrics(scored)[key] for key in KEYS[task]] == pytest.approx(
            [own[key] for key in KEYS[task]], abs=1e-3
        )


def test_holdout_reports_on_images_that_training_did_not_see(command, folders, tmp_path):
    arguments = [
        "classify",
        "train",
        folders["classify"] / "train",
        "--model",
        tmp_path / "m",
        "-C",
        300,
    ]
    result = command(*arguments, "--holdout", 0.3, "--out", tmp_path)
    total = len(list((folders["classify"] / "train").rglob("*.png")))
    assert metrics(tmp_path)["images"] + load(tmp_path / "m").training_.images == total
    assert "was trained on" not in result.err
    again = command(
        "classify", "evaluate", tmp_path / "m", folders["classify"] / "train", "--out", tmp_path
    )
    assert f"trained on {load(tmp_path / 'm').training_.images} of these {total}" in again.err


def test_classify_learns_from_the_crops_of_boxes(command, folders, tmp_path):
    assert (
        command(
            "classify", "train", folders["localize"], "--model", tmp_path / "m", "-C", 300
        ).status
        == 0
    )
    assert list(load(tmp_path / "m").classes_) == ["coin", "cup"]
    assert (
        command(
            "classify", "evaluate", tmp_path / "m", folders["localize"], "--out", tmp_path
        ).status
        == 0
    )
    assert metrics(tmp_path)["accuracy"] > 0.9


def test_class_losses_come_from_files(command, folders, tmp_path):
    (tmp_path / "tree.txt").write_text(
        "\ufeffround/0\r\n\r\nthin / 1\r\nthin/7\r\nthin/unused\r\n", "utf-8"
    )
    (tmp_path / "costs.csv").write_text("True;7;0;1\n0;2;0;2\n1;1;2;0\n7;0;2,0;1\n")
    train = ["classify", "train", folders["classify"], "--model", tmp_path / "m", "-C", 30]
    objectives = []
    for loss in (["--tree", tmp_path / "tree.txt"], ["--costs", tmp_path / "costs.csv"], []):
        assert command(*train, *loss).status == 0
        objectives.append(load(tmp_path / "m").training_.fits[0].certificate.primal)
    assert objectives[0] == objectives[1] != objectives[2]
    (tmp_path / "tree.txt").write_text("round/0\n")
    assert "for: 1, 7" in command(*train, "--tree", tmp_path / "tree.txt").err
    (tmp_path / "costs.csv").write_text("true,0,1,7\n0,0,1,1\n1,1,0,x\n7,1,1,0\n")
    assert "cost of 7 on line 3" in command(*train, "--costs", tmp_path / "costs.csv").err


def test_predict_finishes_the_good_files_and_lists_the_bad(command, tmp_path):
    Image.new("RGB", (300, 200)).save(tmp_path / "good.jpg")
    (tmp_path / "bad\x1b[31m.jpg").write_bytes(b"nothing")
    result = command("segment", "predict", MODELS["segment"], tmp_path, "--out", tmp_path / "out")
    assert result.status == 1
    assert "bad\\x1b[31m.jpg" in result.err
    with Image.open(tmp_path / "out" / "masks" / "good.png") as mask:
        assert mask.size == (300, 200)


def test_unusable_files_stop_training_unless_skipped(command, folders, tmp_path):
    data = shutil.copytree(folders["classify"], tmp_path / "data")
    (data / "train" / "0" / "empty.png").touch()
    train = ["classify", "train", data, "--model", tmp_path / "m", "-C", 300]
    assert command("classify", "inspect", data).status == 1
    stopped = command(*train)
    assert (stopped.status, "empty.png" in stopped.err) == (1, True)
    assert command(*train, "--skip-bad").status == 0


def test_bad_input_gets_one_line_and_a_status(command, folders, tmp_path):
    data, photo = folders["classify"], tmp_path / "photo.png"
    Image.new("L", (8, 8)).save(photo)
    train = ["classify", "train", data, "--model"]
    for arguments, status, message in [
        ([*train, photo / "m"], 1, "cannot write in"),
        ([*train, tmp_path], 1, "it is a folder"),
        ([*train, photo], 1, "will not be overwritten"),
        ([*train, tmp_path / "m", "-C", "-1"], 2, "-C must be a positive"),
        ([*train, tmp_path / "m", "-C", "1,5"], 2, "-C takes a positive number"),
        ([*train, tmp_path / "m", "--holdout", 0.2], 2, "need each other"),
        (["classify", "train", "--model", tmp_path / "m"], 2, "give DATA"),
        (["classify", "evaluate", data, photo, "--out", tmp_path], 1, "the model comes before"),
        (["classify", "inspect", tmp_path / "photos.png"], 1, f"did you mean {photo}?"),
        (["classify", "train", tmp_path / "nowhere", "--model", tmp_path / "m"], 1, "nowhere"),
        (
            ["classify", "evaluate", MODELS["segment"], data, "--out", tmp_path],
            1,
            "is a segment model",
        ),
        (["classify", "predict", photo, photo, "--out", tmp_path], 1, "not a visionstruct model"),
    ]:
        result = command(*arguments)
        assert (result.status, result.err.count("\n")) == (status, 1), result
        assert message in result.err


def test_score_gives_the_published_voc_figures(command, real_data, tmp_path):
    data = real_data / "voc2012-100"
    result = command("localize", "score", data / "detections.csv", data, "--out", tmp_path)
    assert "0.614" in result.out and "0.608" in result.out
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    figures = metrics["mean_ap"], metrics["mean_ap_11point"]
    assert figures == pytest.approx((0.613875, 0.607511), abs=1e-6)


def test_cache_shows_and_clears(command, tmp_path, monkeypatch):
    monkeypatch.setenv("VISIONSTRUCT_CACHE", str(tmp_path))
    (tmp_path / f"{0:032x}.fitted").write_bytes(bytes(10**7))
    assert "0.01 GB" in command("cache").out
    assert "0.00 GB" in command("cache", "--clear").out


def test_help_imports_nothing_heavy():
    script = (
        "import atexit, sys; from visionstruct.cli.main import main\n"
        "heavy = {'numpy', 'numba', 'rich', 'sklearn', 'torch'}\n"
        "atexit.register(lambda: print('loaded', heavy & set(sys.modules)))\n"
        "main(['segment', 'train', '--help'])"
    )
    result = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert "Train a model" in result.stdout
    assert "loaded set()" in result.stdout


@pytest.mark.parametrize("task", ["", *TASKS])
def test_help_shows_no_python_types(task, command):
    group = get_command(app).commands[task] if task else get_command(app)
    for name in ("", *group.commands):
        text = command(*filter(None, [task, name]), "--help").out
        assert "Show this message" in text
        assert not re.search(r"<\w.*>|\b(bool|str|int|float|Path|TEXT|INTEGER)\b", text)


@pytest.mark.slow
@pytest.mark.parametrize("task", TASKS)
def test_app_scripts_are_the_command(task, folders):
    arguments = [sys.executable, ROOT / "apps" / f"{task}.py", "inspect", folders[task]]
    assert (
        "Split test" in subprocess.run(arguments, capture_output=True, text=True, check=True).stdout
    )


def test_version(command):
    assert command("--version").out == f"visionstruct {__version__}\n"


@pytest.mark.parametrize("task", TASKS)
def test_every_option_has_help_a_default_and_a_line_in_the_manual(task):
    manual = (ROOT / "docs" / "commands.md").read_text()
    for subcommand in get_command(app).commands[task].commands.values():
        for option in subcommand.params:
            if option.param_type_name == "option":
                assert option.help
                assert option.required or (
                    option.show_default
                    and (option.default is not None or option.show_default is not True)
                )
                assert f"`{option.opts[0]}" in manual
