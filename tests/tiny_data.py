"""The demo's data, at a size that trains in a second or two."""

from copy import copy
from functools import cache, partial
from xml.etree.ElementTree import Element, ElementTree, SubElement

import numpy as np
from PIL import Image
from segment_scenes import dotted_cells

from visionstruct import Classifier, Localizer, Segmenter
from visionstruct.datasets.demo import digit_images
from visionstruct.datasets.demo.scenes import horse_scenes, table_scenes
from visionstruct.tasks.progress import Progress

TASKS = ("classify", "segment", "localize")
KINDS = {"classify": Classifier, "segment": Segmenter, "localize": Localizer}
GRIDS = {"classify": {}, "segment": {"grid": 20}, "localize": {"grid": 20}}


class Notes(Progress):
    def __init__(self):
        self.lines = []

    def note(self, text):
        self.lines.append(text)


@cache
def examples(task, seed=0):
    if task == "classify":
        pairs = [
            pair for pair in zip(*digit_images(100, seed=seed), strict=True) if pair[1] in "017"
        ]
        return tuple(map(list, zip(*pairs, strict=True)))
    return (
        horse_scenes(12, (64, 48), seed) if task == "segment" else table_scenes(16, (96, 72), seed)
    )


def estimator(task, **options):
    return KINDS[task](**{"C": 300.0, "jobs": 1, **GRIDS[task], **options})


def trained(task, **options):
    return estimator(task, **options).fit(*examples(task))


@cache
def _fitted(task):
    return trained(task)


def fitted(task):
    """The default model, trained once for all the tests that only use it."""
    return copy(_fitted(task))


def outputs(model, images):
    """Everything that a model says about some images, as one vector."""
    if model.task == "classify":
        return model.class_scores(images).ravel()
    found = model.predict(images)
    if model.task == "segment":
        return np.concatenate(found, axis=None).astype(float)
    return np.concatenate([np.column_stack([d.boxes, d.scores])[:2] for d in found], axis=None)


def write_folder(task, root, scenes=None):
    for seed, split in enumerate(("train", "test")):
        for n, (image, truth) in enumerate(
            zip(*(scenes or partial(examples, task))(seed=seed), strict=True)
        ):
            folder = root / split / (truth if task == "classify" else "images")
            folder.mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(folder / f"{n}.png")
            if task == "segment":
                (root / split / "masks").mkdir(exist_ok=True)
                Image.fromarray(truth * np.uint8(255)).save(root / split / "masks" / f"{n}.png")
            elif task == "localize":
                annotation = Element("annotation")
                for label, box in zip(
                    truth.labels, truth.boxes + np.array([1, 1, 0, 0]), strict=True
                ):
                    item = SubElement(annotation, "object")
                    SubElement(item, "name").text = label
                    corners = SubElement(item, "bndbox")
                    for tag, value in zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True):
                        SubElement(corners, tag).text = str(value)
                ElementTree(annotation).write(folder / f"{n}.xml")
    return root


def write_dotted(root):
    for seed, split in enumerate(("train", "test")):
        (root / split / "images").mkdir(parents=True, exist_ok=True)
        lines = ["image,x,y"]
        for n, (image, points) in enumerate(zip(*dotted_cells(seed), strict=True)):
            Image.fromarray(image).save(root / split / f"images/{n}.png")
            lines += [f"{n}.png,{x},{y}" for x, y in points]
        (root / split / "points.csv").write_text("\n".join(lines))
    return root
