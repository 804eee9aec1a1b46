"""Write boxes as VOC XML, which labelling tools open."""

from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np

from visionstruct.datasets.formats.voc import CORNERS
from visionstruct.datasets.images.source import ImageSource
from visionstruct.persistence.files import atomic_write


def voc_xml(
    image: ImageSource, labels: Sequence[str], boxes: np.ndarray, difficult: Sequence[bool] = ()
) -> bytes:
    """Encode boxes as VOC XML. Corners are whole pixels, since some tools read nothing else."""
    root = Element("annotation")
    _add(root, filename=Path(image.name).name)
    _add(SubElement(root, "size"), width=image.size[0], height=image.size[1], depth=3)
    for label, box, hard in zip_longest(labels, np.rint(boxes).astype(int).tolist(), difficult):
        item = SubElement(root, "object")
        _add(item, name=label, pose="Unspecified", truncated=0, difficult=int(bool(hard)))
        first = np.clip(np.add(box[:2], 1), 1, image.size)
        corners = (*first, *np.clip(box[2:], first, image.size))
        _add(SubElement(item, "bndbox"), **dict(zip(CORNERS, corners, strict=True)))
    indent(root)
    return tostring(root, encoding="utf-8") + b"\n"


def write_voc_xml(path: Path, image: ImageSource, labels: Sequence[str], boxes: np.ndarray) -> None:
    """Write true boxes as VOC XML, for generated data."""
    with atomic_write(path, durable=False) as stream:
        stream.write(voc_xml(image, labels, boxes))


def _add(parent: Element, /, **children: object) -> None:
    for tag, value in children.items():
        SubElement(parent, tag).text = str(value)
