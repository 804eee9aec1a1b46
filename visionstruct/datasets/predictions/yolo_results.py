"""Write and read YOLO's predictions, whose rows may end in a confidence and a track id."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from visionstruct.datasets.files.outputs import Outputs
from visionstruct.datasets.files.text import (
    MAX_SMALL_FILE_BYTES,
    UnusableFile,
    read_lines,
    to_number,
)
from visionstruct.datasets.files.tree import File, list_files
from visionstruct.datasets.formats.yolo_rows import are_poses, is_id, read_row
from visionstruct.datasets.formats.yolo_settings import Settings, nearest_settings
from visionstruct.datasets.images.source import ImageSource
from visionstruct.datasets.oddities import Oddities
from visionstruct.datasets.predictions.naming import match_names, output_stems
from visionstruct.datasets.predictions.rows import Row, is_voc_result, unreversed
from visionstruct.datasets.records import Dataset, Detections


def write_yolo_results(
    out: Path,
    images: Sequence[ImageSource],
    detections: Iterable[Detections],
    classes: Sequence[str],
) -> Path:
    """Write detections as YOLO labels, without confidences, which YOLO's trainer would refuse."""
    outputs, names = Outputs(out), [f"labels/{stem}.txt" for stem in output_stems(images)]
    outputs.check(names)
    outputs.write("classes.txt", "".join(f"{name}\n" for name in classes).encode())
    for image, name, found in zip(images, names, detections, strict=True):
        low, high = np.split(found.boxes / np.tile(image.size, 2), 2, axis=1)
        rows = zip(found.labels, np.hstack([(low + high) / 2, high - low]), strict=True)
        lines = ("{} {:.6f} {:.6f} {:.6f} {:.6f}\n".format(classes.index(a), *b) for a, b in rows)
        outputs.write(name, "".join(lines).encode())
    return out / "labels"


def yolo_files(path: Path, usual_names: Sequence[str]) -> list[File]:
    """List a folder's YOLO result files, or none if it holds predictions in another form."""
    files = list_files(path)
    if any(file.name in usual_names or is_voc_result(file.path) for file in files):
        return []
    texts = [file for file in files if file.suffix == ".txt" and file.stem != "classes"]
    tables = [file for file in files if file.suffix in (".csv", ".json")]
    return texts if len(texts) > len(tables) else []


def read_yolo_results(
    files: Sequence[File], dataset: Dataset, source: Path, oddities: Oddities
) -> list[Row]:
    """Read YOLO's result files. An image with no file has no boxes."""
    by_name = {file.name.rpartition(".")[0]: file for file in files}
    settings = _settings(files[0], dataset, source)
    lines = {
        (name, place): [
            (f"line {n}", line.split())
            for n, line in read_lines(by_name[name].path, MAX_SMALL_FILE_BYTES)
        ]
        for name, place in match_names(by_name, dataset, source, oddities).items()
    }
    everything = [fields for some in lines.values() for _, fields in some]
    if not settings.keypoint_values and are_poses(everything, (0, 1, 2)):
        raise UnusableFile(
            source, "its rows have keypoints; put their kpt_shape in a data.yaml in that folder"
        )
    tracked, rows = _are_tracked(everything, settings), []
    for (name, place), some in lines.items():
        size, path = np.tile(dataset.samples[place].image.size, 2), by_name[name].path
        try:
            for where, fields in some:
                end = _shape_end(fields, settings, tracked)
                if tracked and len(fields) == end + 1 and is_id(fields[-1]):
                    raise ValueError(
                        f"{where} ends in a track id, with no confidence (see save_conf)"
                    )
                if not fields[end:]:
                    oddities.add("boxes with no confidence, scored 1 (see save_conf)", path)
                row = read_row(fields[:end], where, settings)
                x0, y0, x1, y1 = (size * unreversed(row.box, where)).tolist()
                score = to_number(fields[end] if fields[end:] else 1, f"the confidence on {where}")
                rows.append(Row(name, row.label, score, (x0, y0, x1, y1)))
        except ValueError as error:
            raise UnusableFile(path, str(error)) from error
    return rows


def _shape_end(fields: list[str], settings: Settings, tracked: bool) -> int:
    """Count the fields that come before the confidence."""
    if settings.keypoint_values and len(fields) - settings.keypoint_values in (5, 6, 7):
        return 5 + settings.keypoint_values
    if len(fields) % 2 == 0:
        return len(fields) - 1
    return len(fields) - 2 * (tracked and len(fields) > 5 and is_id(fields[-1]))


def _are_tracked(rows: Sequence[list[str]], settings: Settings) -> bool:
    """Check whether the rows end in a track id.

    A fraction may also be 1, but not in every row, and is never 2. Some rows may lack an id.
    """
    longer = [fields for fields in rows if len(fields) > 5 + settings.keypoint_values]
    ids = [fields for fields in longer if is_id(fields[-1])]
    if any(float(fields[-1]) > 1 for fields in ids):
        return len(ids) == len(longer) or any(len(fields) % 2 for fields in ids)
    odd = [fields for fields in longer if len(fields) % 2]  # like a polygon with no confidence
    return bool(odd) and all(is_id(fields[-1]) for fields in odd)


def _settings(first: File, dataset: Dataset, source: Path) -> Settings:
    """Find the class names. A list among the predictions comes before the data's."""
    own = nearest_settings(first, {file.path.absolute() for file in list_files(source)})
    beside = own.source and own.source.is_relative_to(source.absolute())
    names = own.names if beside else dataset.class_numbers or own.names
    if not names and not all(name.isdecimal() for name in dataset.classes):
        raise UnusableFile(source, "numbers its classes; name them in a classes.txt in that folder")
    return Settings(names or None, keypoint_values=own.keypoint_values)
