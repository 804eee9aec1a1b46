"""Run this to freeze what the labelling page and a stopped command leave on disk.

It drives the real commands, and writes only the folders that tests/folders lacks.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image
from segment_scenes import cells
from server.conftest import Server
from tiny_data import examples

from visionstruct.datasets.loading import open_data

FOLDER = Path(__file__).with_name("folders")
TASK_OF = {"classify-1": "classify", "tags-1": "classify", "segment-1": "segment"}
TASK_OF["localize-1"] = "localize"
TRAINING = {
    "classify-1": ["--histograms"],
    "segment-1": ["--histograms", "--grid", 12],
    "localize-1": ["--layout", "whole", "--grid", 12],
}


def training(name, folder):
    """The command whose checkpoint is frozen."""
    options = "--no-mirror", "-C", 300, "--jobs", 1, *TRAINING[name]
    return [
        TASK_OF[name],
        "train",
        folder / "images",
        "--model",
        folder / "stopped.model",
        *options,
    ]


def labels_in(name, folder):
    """Every label that `train` reads there, as plain values."""
    found = {}
    for sample in open_data(TASK_OF[name], folder / "images").for_training().samples:
        own = [sample.label, sample.tags]
        if sample.objects:
            own = [sample.objects.labels, sample.objects.boxes, sample.objects.difficult]
        elif sample.mask:
            maps = sample.mask.values(), sample.mask.instances()
            own = [one is not None and np.bincount(one.ravel()) for one in maps]
        found[sample.image.name] = own
    return json.loads(json.dumps(found, default=np.ndarray.tolist))


def label_classes(server, truths):
    for place, name in enumerate(["nought", "1", "7"]):
        server.call("set_class", place=place, name=name)
    for image, label in enumerate(truths[:-1]):
        server.edit(image, labels=[["nought" if label == "0" else label]])
    server.call("set_class", place=0, name="zéro", colour="#102030")


def label_tags(server, truths):
    for place, name in enumerate(["round", "tall, thin"]):
        server.call("set_class", place=place, name=name)
    for image, tags in enumerate([["round"], ["tall, thin", "round"], []]):
        server.edit(image, labels=[tags])


def label_boxes(server, truths):
    for place, name in enumerate(["coin", "cup"]):
        server.call("set_class", place=place, name=name)
    for image, objects in enumerate(truths[:-1]):
        boxes = [
            {"box": box, "label": label, "difficult": image == 1 and n == 0}
            for n, (box, label) in enumerate(
                zip(objects.boxes.tolist(), objects.labels, strict=True)
            )
        ]
        server.edit(image, before=[], boxes=boxes, done=image != 2)
    server.call("set_class", place=1, name="mug")


def label_masks(server, truths):
    for image in (0, 1):
        for y, x in np.argwhere(np.ones_like(truths[image])[::12, ::12]) * 12:
            value = 1 + int(truths[image][y, x] > 0)
            server.edit(image, kind="stroke", radius=1, points=[[int(x), int(y)]], value=value)
    server.call("set_options", features="classic", learning=True, objects=True)
    server.until(lambda state: state["models"] and not state["step"])
    (shown,) = server.call("proposals", images=[2])
    server.edit(2, kind="accept", revision=shown["revision"])
    server.until(lambda state: state["score"]["images"])
    server.call("set_class", place=1, name="cell")


def freeze(name, scenes, label, *flags):
    folder, (images, truths) = FOLDER / name, scenes
    (folder / "images").mkdir(parents=True)
    for n, image in enumerate(images):
        Image.fromarray(image).save(folder / f"images/{n:02}.png")
    server = Server(TASK_OF[name], "label", folder / "images", "--no-browser", *flags)
    server.call("set_options", features="classic", learning=False, objects=False)
    label(server, truths)
    time.sleep(1)
    state = server.call("state")
    server.process.terminate()
    server.process.wait()
    next(folder.rglob(".lock")).unlink()
    shown = {key: state[key] for key in ("classes", "tags", "objects", "states", "score")}
    recorded = {"page": shown, "labels": labels_in(name, folder)}
    (folder / "recorded.json").write_text(json.dumps(recorded))
    if name in TRAINING:
        run(*training(name, folder), "--max-time", 1e-6)
        (folder / "stopped.model").unlink(missing_ok=True)
    if name == "classify-1":
        model = FOLDER.with_name("models") / "classify-2.model"
        run("classify", "predict", model, folder / "images/00.png", "--out", folder / "predictions")
        (folder / "predictions/gallery.html").unlink()


def run(*arguments):
    subprocess.run([sys.executable, "-m", "visionstruct", *map(str, arguments)], check=False)


if __name__ == "__main__":
    recipes = {
        "classify-1": ([part[:12] for part in examples("classify")], label_classes),
        "tags-1": ([part[:4] for part in examples("classify")], label_tags, "--tags"),
        "segment-1": (cells(0, 4), label_masks),
        "localize-1": ([part[:7] for part in examples("localize")], label_boxes),
    }
    for name, recipe in recipes.items():
        if not (FOLDER / name).exists():
            freeze(name, *recipe)
