"""Run this to freeze what the labelling page and a stopped command leave on disk.

It drives the real commands, and writes only the folders that tests/folders lacks. A recipe is
deleted once the page has changed, since it could no longer write what its release did.
"""

import json
import shutil
import time
from pathlib import Path

import numpy as np
from PIL import Image
from segment_scenes import cells, dotted_cells
from server.conftest import Server
from tiny_data import examples

from visionstruct.datasets.loading import open_data

FOLDER = Path(__file__).with_name("folders")
TASK_OF = {"classify-1": "classify", "tags-1": "classify", "segment-1": "segment"}
TASK_OF |= {"localize-1": "localize", "localize-2": "localize", "segment-2": "segment"}
TASK_OF |= {"localize-3": "localize"}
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


def documents_in(server):
    """What the page shows of each image, without what depends on the run."""
    found = server.call("documents", images=server.call("state")["names"])
    return [{key: value for key, value in own.items() if key != "revision"} for own in found]


def label_boxes(server, truths):
    """Kept, rejected and open boxes, in classes that were merged and removed."""
    ids = {name: server.add_class(name) for name in ("coin", "cup", "mug")}
    for image, objects in enumerate(truths[:2]):
        rows = enumerate(zip(objects.boxes.tolist(), objects.labels, strict=True))
        items = [{"id": f"own {n}", "box": box, "class": ids[label]} for n, (box, label) in rows]
        offered = [{"id": f"{x}", "box": [x, 1, x + 5, 9], "class": ids["cup"]} for x in (1, 11)]
        server.operate("put", image, items=items, proposal={"model": "first", "items": offered})
        server.operate("remove", image, ids=["1"])
    server.operate("accept", 0, ids=["11"])
    server.operate("drop", of=1)
    server.operate("merge", of=ids["cup"], into=ids["mug"])


def label_masks(server, truths):
    """A pinned proposal, a reopened mask and an accepted one, in a class that was merged."""
    cell = server.add_class("cell")
    for y, x in np.argwhere(np.ones_like(truths[0])[::12, ::12]) * 12:
        of = 1 + int(truths[0][y, x] > 0)
        server.operate("stroke", 0, radius=1, points=[[int(x), int(y)]], of=of)
    server.configure(learning=True, objects=True)
    server.until(lambda state: state["model"] and not state["step"])
    server.configure(objects=True)
    shown = server.call("proposals", images=["00.png", "01.png", "02.png"])
    server.operate("stroke", 0, radius=1, points=[[3, 3]], of=1, proposal=shown[0])
    for image in 1, 2:
        server.operate("accept", image, proposal=shown[image])
    server.operate("reopen", 1)
    server.operate("merge", of=2, into=cell)


def label_points(server, truths):
    """Points, and a check of the total that has three images."""
    server.accept_points("00.png", truths[0])
    server.accept_points("01.png", truths[1])
    server.configure(learning=True)
    server.until(lambda state: state["model"] and not state["step"])
    server.configure()
    server.run("results")
    for n, name in enumerate(server.call("check", begin=True)["queue"][:3]):
        server.accept_points(name, truths[int(name[:2])][n:])


def freeze(name, scenes, label):
    folder, (images, truths) = FOLDER / name, scenes
    (folder / "images").mkdir(parents=True)
    for n, image in enumerate(images):
        Image.fromarray(image).save(folder / f"images/{n:02}.png")
    server = Server(TASK_OF[name], "label", folder / "images", "--no-browser")
    server.configure()
    label(server, truths)
    time.sleep(1)
    state, documents = server.call("state"), documents_in(server)
    check = server.call("check")
    server.process.terminate()
    server.process.wait()
    own = next(folder.rglob(".lock")).parent
    for made in ".proposals", "results", "jobs":
        shutil.rmtree(own / made, ignore_errors=True)
    for file in own / ".lock", *sorted((own / ".history").iterdir())[:-2]:
        file.unlink()
    shown = {key: state[key] for key in ("classes", "objects", "states", "score", "undo")}
    recorded = {"page": shown, "documents": documents, "labels": labels_in(name, folder)}
    (folder / "recorded.json").write_text(json.dumps(recorded | {"check": check}))


if __name__ == "__main__":
    recipes = {
        "segment-2": (cells(0, 4), label_masks),
        "localize-2": ([part[:3] for part in examples("localize")], label_boxes),
        "localize-3": (dotted_cells(0, 7), label_points),
    }
    for name, recipe in recipes.items():
        if not (FOLDER / name).exists():
            freeze(name, *recipe)
