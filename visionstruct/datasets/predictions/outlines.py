"""Write objects' outlines along pixel edges, for QuPath, GIS tools, ImageJ, COCO and YOLO."""

import io
import json
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

from visionstruct.datasets.files.outputs import Outputs
from visionstruct.datasets.images.source import ImageSource
from visionstruct.datasets.predictions.naming import output_stems
from visionstruct.datasets.records import Instances

COCO_NAME, YOLO_CLASSES = "instances.json", "classes.txt"
_NAMES = {"geojson": "outlines/{}.geojson", "imagej": "rois/{}.zip", "yolo": "labels/{}.txt"}
_MOVE, _LINE, _CLOSE = 0, 1, 4  # the path commands of an ImageJ shape

Polygon = list[np.ndarray]  # rings of x and y: the outer one, then the holes


def traced(numbers: np.ndarray) -> Iterator[list[Polygon]]:
    """Trace each object as a list of polygons.

    GeoJSON requires that no ring touches itself. So pixels that meet only at a corner are two
    polygons, and a hole that meets the outside at a corner has its own ring.
    """
    from skimage.measure import find_contours

    for number, box in enumerate(ndimage.find_objects(numbers), 1):
        pieces, count = ndimage.label(np.pad(numbers[box] == number, 1))
        corner = box[1].start - 0.5, box[0].start - 0.5
        yield [
            sorted(
                (
                    _corners(line)[:, ::-1] + corner
                    for line in find_contours(pieces == n, 0.5, "high")
                ),
                key=lambda ring: -abs(_area(ring)),
            )
            for n in range(1, count + 1)
        ]


def _corners(line: np.ndarray) -> np.ndarray:
    """Restore the pixel corners, which marching squares cuts by joining the midpoints of edges."""
    turns = (np.diff(line, axis=0) != 0).all(axis=1)
    return np.where(line[:-1] % 1, line[:-1], line[1:])[turns]


def _area(ring: np.ndarray) -> float:
    x, y = (ring - ring[0]).T
    return float(x @ np.roll(y, -1) - y @ np.roll(x, -1)) / 2


class OutlineWriter:
    def __init__(
        self, out: Path, format: str, images: Sequence[ImageSource], classes: Sequence[str]
    ) -> None:
        self._outputs, self._format = Outputs(out), format
        self._images, self._classes = images, list(classes)
        self._names = [_NAMES.get(format, COCO_NAME).format(s) for s in output_stems(images)]
        self._outputs.check(self._names)
        self.place = _NAMES.get(format, COCO_NAME).partition("{")[0]  # the folder, or the one file
        self._annotations: list[dict[str, Any]] = []
        if format == "yolo":
            self._outputs.write(YOLO_CLASSES, "".join(f"{name}\n" for name in classes).encode())

    def add(self, place: int, found: Instances) -> None:
        image, objects = (
            self._images[place],
            list(zip(found.labels, traced(found.numbers), strict=True)),
        )
        if self._format == "coco":
            self._add_coco(place, found, objects)
            return
        encode = {"geojson": _geojson, "imagej": _rois, "yolo": self._yolo}[self._format]
        self._outputs.write(self._names[place], encode(image, objects))

    def _yolo(self, image: ImageSource, objects: list[tuple[str, list[Polygon]]]) -> bytes:
        """Encode YOLO polygons.

        An object has one ring, which goes out to each hole and piece, and back.
        """
        lines = []
        for label, pieces in objects:
            first, *others = (ring for piece in pieces for ring in piece)
            detours = (np.vstack([first[:1], ring, ring[:1], first[:1]]) for ring in others)
            shares = np.vstack([first, *detours]) / image.size
            lines.append(
                f"{self._classes.index(label)} {' '.join(map('{:.6f}'.format, shares.flat))}\n"
            )
        return "".join(lines).encode()

    def _add_coco(
        self, place: int, found: Instances, objects: list[tuple[str, list[Polygon]]]
    ) -> None:
        from pycocotools.mask import encode

        for number, (label, pieces) in enumerate(objects, 1):
            shape: object = [piece[0].ravel().tolist() for piece in pieces]
            if any(piece[1:] for piece in pieces):  # COCO's polygons cannot have holes
                runs = encode(np.asfortranarray(found.numbers == number, np.uint8))
                shape = runs | {"counts": runs["counts"].decode()}
            points = np.vstack([piece[0] for piece in pieces])
            self._annotations.append(
                {
                    "id": len(self._annotations) + 1,
                    "image_id": place + 1,
                    "category_id": self._classes.index(label) + 1,
                    "segmentation": shape,
                    "bbox": [*points.min(axis=0), *np.ptp(points, axis=0)],
                    "area": abs(sum(_area(ring) for piece in pieces for ring in piece)),
                    "iscrowd": 0,
                }
            )
        if place == len(self._images) - 1:
            self._outputs.write(
                COCO_NAME, coco_file(self._images, self._classes, self._annotations)
            )


def coco_file(
    images: Sequence[ImageSource], classes: Sequence[str], annotations: Sequence[dict[str, Any]]
) -> bytes:
    """Encode a COCO file, in which images and classes have ids from 1 in their order."""
    listed = [
        {"id": n, "file_name": one.name, "width": one.size[0], "height": one.size[1]}
        for n, one in enumerate(images, 1)
    ]
    categories = [{"id": n, "name": name} for n, name in enumerate(classes, 1)]
    whole = {"info": {}, "images": listed, "categories": categories, "annotations": annotations}
    return json.dumps(whole).encode()


def _geojson(image: ImageSource, objects: list[tuple[str, list[Polygon]]]) -> bytes:
    place, features = image.calibration.place, []

    def closed(ring: np.ndarray, hole: bool) -> list[list[float]]:
        ring = place.mapped(ring) if place else ring
        ring = ring[::-1] if (_area(ring) > 0) == hole else ring  # the right-hand rule
        return np.vstack([ring, ring[:1]]).tolist()

    for number, (label, pieces) in enumerate(objects, 1):
        rings = [[closed(ring, n > 0) for n, ring in enumerate(piece)] for piece in pieces]
        kind, coordinates = ("MultiPolygon", rings) if rings[1:] else ("Polygon", rings[0])
        properties = {
            "objectType": "annotation",
            "name": str(number),
            "classification": {"name": label},
        }
        geometry = {"type": kind, "coordinates": coordinates}
        features.append({"type": "Feature", "geometry": geometry, "properties": properties})
    whole: dict[str, object] = {"type": "FeatureCollection", "features": features}
    if place and place.crs:
        whole["crs"] = {"type": "name", "properties": {"name": place.crs}}
    return json.dumps(whole).encode()


def _rois(image: ImageSource, objects: list[tuple[str, list[Polygon]]]) -> bytes:
    from roifile import ROI_TYPE, ImagejRoi

    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for number, (label, pieces) in enumerate(objects, 1):
            rings = [ring.astype(int) for piece in pieces for ring in piece]
            (left, top), (right, bottom) = (
                np.vstack(rings).min(axis=0),
                np.vstack(rings).max(axis=0),
            )
            roi = ImagejRoi(name=f"{number:04}-{label}")
            roi.left, roi.top, roi.right, roi.bottom = map(int, (left, top, right, bottom))
            if rings[1:]:
                steps = np.concatenate([_shape_steps(ring) for ring in rings], dtype=np.float32)
                roi.roitype, roi.multi_coordinates, roi.shape_roi_size = (
                    ROI_TYPE.RECT,
                    steps,
                    len(steps),
                )
            else:
                roi.roitype, roi.n_coordinates = ROI_TYPE.TRACED, len(rings[0])
                roi.integer_coordinates = (rings[0] - (left, top)).astype(np.int32)
            archive.writestr(f"{number:04}.roi", roi.tobytes())
    return buffer.getvalue()


def _shape_steps(ring: np.ndarray) -> np.ndarray:
    kinds = np.where(np.arange(len(ring)), _LINE, _MOVE)
    return np.append(np.column_stack([kinds, ring]), _CLOSE)
