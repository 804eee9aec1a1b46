"""Write the demo's data in each supported layout, as patterns for laying out your own.

Usage: python datasets/make_samples.py OUT
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from PIL import Image
from pycocotools import mask as coco_mask

from visionstruct.datasets.boxes.objects import to_coco
from visionstruct.datasets.demo import digit_images, horse_scenes, table_scenes
from visionstruct.datasets.formats.mask_folders import VOC_CLASSES
from visionstruct.datasets.images.opening import as_image
from visionstruct.datasets.predictions.voc_xml import write_voc_xml
from visionstruct.datasets.records import Objects

CLASSES = ("coin", "cup")
# VOC's palette deals an index's bits out to red, green and blue, from the top down.
VOC_PALETTE = [
    tuple(
        sum((index >> (3 * turn + channel) & 1) << (7 - turn) for turn in range(3))
        for channel in range(3)
    )
    for index in range(256)
]

Item = tuple[str, str, np.ndarray, Any]  # split, stem, pixels, truth


def write_samples(out: Path, count: int = 40, seed: int = 0) -> None:
    """Write `count` images in each layout, every fourth of them in the test split."""
    digits = list(_items(*digit_images(count, seed=seed)))
    horses = list(_items(*horse_scenes(count, seed=seed)))
    tables = list(_items(*table_scenes(count, seed=seed)))
    _class_folders(out / "classify-folders", digits)
    _mask_folders(out / "segment-folders", horses)
    _voc_masks(out / "segment-voc", horses)
    _coco(out / "segment-coco", horses, ("horse",))
    _voc_boxes(out / "localize-voc", tables)
    _coco(out / "localize-coco", tables, CLASSES)
    _yolo(out / "localize-yolo", tables)
    _darknet(out / "localize-darknet", tables)


def _items(images: list[np.ndarray], truths: list) -> Iterator[Item]:
    for n, (pixels, truth) in enumerate(zip(images, truths, strict=True)):
        yield "test" if n % 4 == 3 else "train", f"{n:04}", pixels, truth


def _class_folders(root: Path, items: list[Item]) -> None:
    for split, stem, pixels, label in items:
        _save(root / split / label / f"{stem}.png", pixels)


def _mask_folders(root: Path, items: list[Item]) -> None:
    for split, stem, pixels, mask in items:
        _save(root / split / "images" / f"{stem}.png", pixels)
        _save(root / split / "masks" / f"{stem}_mask.png", mask * 255)


def _voc_masks(root: Path, items: list[Item]) -> None:
    for _, stem, pixels, mask in items:
        _save(root / "JPEGImages" / f"{stem}.png", pixels)
        indices = Image.fromarray(mask * VOC_CLASSES.index("horse"))
        indices.putpalette(np.ravel(VOC_PALETTE).tolist())
        indices.save(_prepared(root / "SegmentationClass" / f"{stem}.png"))
    _lists(root / "ImageSets" / "Segmentation", items, "{}")


def _voc_boxes(root: Path, items: list[Item]) -> None:
    for _, stem, pixels, objects in items:
        image = as_image(_save(root / "JPEGImages" / f"{stem}.png", pixels))
        write_voc_xml(root / "Annotations" / f"{stem}.xml", image, objects.labels, objects.boxes)
    _lists(root / "ImageSets" / "Main", items, "{}")


def _coco(root: Path, items: list[Item], classes: tuple[str, ...]) -> None:
    categories = [{"id": n, "name": name} for n, name in enumerate(classes, start=1)]
    documents = {s: {"images": [], "annotations": [], "categories": categories} for s, *_ in items}
    for image_id, (split, stem, pixels, truth) in enumerate(items):
        file = _save(root / split / f"{stem}.png", pixels)
        height, width = pixels.shape[:2]
        images, annotations = documents[split]["images"], documents[split]["annotations"]
        images.append({"id": image_id, "file_name": file.name, "width": width, "height": height})
        for fields in _coco_objects(truth):
            ids = {"id": len(annotations) + 1, "image_id": image_id}
            annotations.append({**ids, "iscrowd": 0, **fields})
    for split, document in documents.items():
        path = _prepared(root / "annotations" / f"instances_{split}.json")
        path.write_text(json.dumps(document, indent=1))


def _coco_objects(truth: Objects | np.ndarray) -> Iterator[dict]:
    if isinstance(truth, Objects):
        for label, box in zip(truth.labels, map(to_coco, truth.boxes), strict=True):
            yield {"category_id": CLASSES.index(label) + 1, "bbox": box, "area": box[2] * box[3]}
        return
    region = coco_mask.encode(np.asfortranarray(truth))
    yield {
        "category_id": 1,
        "bbox": coco_mask.toBbox(region).tolist(),
        "area": int(truth.sum()),
        "segmentation": {"size": region["size"], "counts": region["counts"].decode()},
    }


def _yolo(root: Path, items: list[Item]) -> None:
    for split, stem, pixels, objects in items:
        _save(root / "images" / split / f"{stem}.png", pixels)
        _yolo_labels(root / "labels" / split / f"{stem}.txt", pixels, objects)
    settings = {"train": "images/train", "test": "images/test", "names": dict(enumerate(CLASSES))}
    (root / "data.yaml").write_text(yaml.safe_dump(settings))


def _darknet(root: Path, items: list[Item]) -> None:
    for _, stem, pixels, objects in items:
        image = _save(root / "obj" / f"{stem}.png", pixels)
        _yolo_labels(image.with_suffix(".txt"), pixels, objects)
    (root / "obj.names").write_text("".join(f"{name}\n" for name in CLASSES))
    _lists(root, items, "obj/{}.png")


def _yolo_labels(path: Path, pixels: np.ndarray, objects: Objects) -> None:
    lines = []
    for label, box in zip(objects.labels, objects.boxes, strict=True):
        first, last = box.reshape(2, 2) / pixels.shape[1::-1]
        fractions = " ".join(f"{value:.6f}" for value in (*(first + last) / 2, *last - first))
        lines.append(f"{CLASSES.index(label)} {fractions}\n")
    _prepared(path).write_text("".join(lines))


def _lists(folder: Path, items: list[Item], pattern: str) -> None:
    for split in {item[0] for item in items}:
        lines = [pattern.format(stem) + "\n" for of, stem, *_ in items if of == split]
        _prepared(folder / f"{split}.txt").write_text("".join(lines))


def _save(path: Path, pixels: np.ndarray) -> Path:
    Image.fromarray(pixels).save(_prepared(path))
    return path


def _prepared(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("out", type=Path, help="the folder to write to")
    parser.add_argument("--count", type=int, default=40, help="images in each layout (default: 40)")
    arguments = parser.parse_args()
    write_samples(arguments.out, arguments.count)
    print(f"Wrote a folder for each layout in {arguments.out}")
