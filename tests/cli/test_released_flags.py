"""The commands and flags that the manual has made public, run as it gave them."""

import json

import pytest
from frozen_models import FOLDER
from tiny_data import TASKS

from visionstruct import load

pytestmark = pytest.mark.slow

SHARED = (
    "--features classic --weights facebook/dinov2-small --tol 0.05 --seed 1 --jobs 1 "
    "--max-time 600 --resume --exif apply --skip-bad --split train"
)
TRAINING = [
    ("classify", "--mirror --kernel linear --solver auto --slack linear --loss zero-one", {}),
    ("classify", "--kernel rbf --kernel-map 8 --slack squared", {"kernel_map": 8}),
    ("classify", "--kernel chi2 --solver one-slack --rescaling slack", {"rescaling": "slack"}),
    ("classify", "--kernel intersection --solver n-slack", {"kernel": "intersection"}),
    ("segment", "--grid 8 --histograms --loss balanced --higher-order", {"higher_order": True}),
    ("segment", "--grid 8 --histograms --pairwise any --rescaling margin", {"pairwise": "any"}),
    ("segment", "--grid 8 --histograms --pairwise none --solver frank-wolfe", {"grid": 8}),
    ("segment", "--grid 8 --loss hamming --pairwise attractive", {"loss": "hamming"}),
    ("localize", "--grid 8 --layout whole --loss zero-one --node-budget 50", {"node_budget": 50}),
    ("localize", "--grid 12 --layout parts --loss overlap", {"layout": "parts"}),
    ("localize", "--grid 12 --layout auto", {"layout": "auto"}),
]


@pytest.mark.parametrize(("task", "flags", "stored"), TRAINING)
def test_train(task, flags, stored, command, folders, tmp_path):
    C = 10_000 if "--histograms" in flags else 300  # with less, they learn nothing
    line = f"{SHARED} -C {C} --no-mirror {flags}".split()
    assert command(task, "train", folders[task], "--model", tmp_path / "m", *line).status == 0
    expected = stored | {"tol": 0.05, "seed": 1, "C": C, "mirror": "--mirror" in line}
    assert load(tmp_path / "m").get_params().items() >= expected.items()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--scheduler tcp://127.0.0.1:1 --solver n-slack", "does not run on a cluster"),
        ("--features dinov2 --weights {}", "the folder has no config.json"),
        ("--loss hierarchical -C auto", "needs nested class folders"),
        ("--tree {}/tree.txt", "tree.txt: cannot be read"),
        ("--costs {}/costs.csv", "costs.csv: cannot be read"),
        ("--holdout 2 --out {}", "takes a fraction"),
    ],
)
def test_flags_that_need_more_reach_their_work(flags, message, command, folders, tmp_path):
    line = flags.format(tmp_path).split()
    result = command("classify", "train", folders["classify"], "--model", tmp_path / "m", *line)
    assert any(text in result.err for text in message.split("|"))


@pytest.mark.parametrize(
    ("task", "flags", "written"),
    [
        ("classify", "--format csv --exif auto", "predictions.csv"),
        ("classify", "--format voc --exif ignore", "comp1_cls_test_0.txt"),
        ("segment", "--weights elsewhere --jobs 1", "masks/0.png"),
        ("localize", "--format csv", "detections.csv"),
        ("localize", "--format voc", "comp3_det_test_cup.txt"),
        ("localize", "--format coco", "detections.json"),
        ("localize", "--format voc-xml --threshold -0.5", "annotations/0.xml"),
    ],
)
def test_predict(task, flags, written, command, folders, tmp_path):
    model, image = FOLDER / f"{task}-1.model", next(folders[task].rglob("0.png"))
    assert command(task, "predict", model, image, "--out", tmp_path, *flags.split()).status == 0
    assert (tmp_path / written).exists()


@pytest.mark.parametrize("task", TASKS)
def test_the_flags_that_say_where_data_is(task, command, folders, tmp_path):
    test = folders["segment" if task == "segment" else "localize"] / "test"
    flags = ["--images", test / "images", "--annotations", test / "images"]
    if task == "segment":
        flags[2:] = ["--masks", test / "masks", "--foreground", "255", "--void", "none"]
    assert "No splits" in command(task, "inspect", *flags).out
    if task != "classify":
        using = ["--jobs", 1, "--weights", "elsewhere", "--out", tmp_path]
        assert command(task, "evaluate", FOLDER / f"{task}-1.model", *flags, *using).status == 0
        assert json.loads((tmp_path / "metrics.json").read_text())["task"] == task


@pytest.mark.parametrize(("name", "flag"), [("demo", "--out"), ("cache", "--clear")])
def test_the_other_commands(name, flag, command):
    assert flag in command(name, "--help").out
