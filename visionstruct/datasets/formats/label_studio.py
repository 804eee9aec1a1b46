"""Read Label Studio's exports: JSON, JSON-MIN and CSV."""

import json
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any
from urllib.parse import unquote

from visionstruct.datasets.files.names import without_image_suffix
from visionstruct.datasets.files.text import UnusableFile, class_name, is_yes, read_json
from visionstruct.datasets.files.tree import File
from visionstruct.datasets.formats.attributes import LABEL_COLUMNS, class_field
from visionstruct.datasets.formats.label_studio_regions import drawing, is_region
from visionstruct.datasets.formats.listing import Entry, Listing, Note, with_tags
from visionstruct.datasets.formats.named_images import NamedImages, merged
from visionstruct.datasets.formats.sources import Sources
from visionstruct.datasets.masks.shapes import PENS
from visionstruct.datasets.tables.sheets import find_table, plain

_FLAT_MARKS = ("annotation_id", "annotator")
_BOOKKEEPING = {*_FLAT_MARKS, "id", "lead_time", "agreement", "was_cancelled"}
_BOOKKEEPING |= {"created_at", "updated_at"}
_CHOICES = (*LABEL_COLUMNS, "choice", "choices")
# Result types that hold no labels.
_REMARKS = ("textarea", "rating", "number", "datetime", "relation")


@dataclass
class Answer:
    """One annotation of one image."""

    image: str
    regions: list[dict[str, Any]] = field(default_factory=list)
    choices: dict[str, list[str]] = field(default_factory=dict)  # by the name of their control
    done: bool = True  # False if the task was skipped or never opened
    accepted: bool = False  # whether it is marked as the ground truth
    fault: str | None = None


def find(sources: Sources, *, tags: bool = False) -> Listing | None:
    """List the images that a Label Studio export labels.

    With `tags`, the choices give each image's class, unless there are regions to crop.
    """
    images, options = NamedImages(sources.photographs), sources.options
    by_file: dict[File, list[Entry]] = {}
    notes: list[Note] = []
    for file in sources.labels:
        answers = [answer for answer in _answers(file) if answer.done]
        controls = dict.fromkeys(name for answer in answers for name in answer.choices)
        drawn = any(answer.regions for answer in answers)
        by_choice = tags and bool(controls) and bool(options.label_column or not drawn)
        if not (drawn or by_choice or any(answer.fault for answer in answers)):
            continue
        usual = [name for name in controls if plain(name) in map(plain, _CHOICES)]
        # Beside regions, a field with another name may be task data or a region's attribute.
        names = controls if by_choice else usual * options.tags
        control = class_field(names, options.label_column, file.path, _CHOICES) if names else None
        if unread := [name for name in controls if name != control]:
            notes.append(f"fields of {file.name} that are not read: {', '.join(unread)}")
        by_image = defaultdict(list)
        for answer in answers:
            by_image[answer.image].append(answer)
        entries = by_file[file] = []
        for name, own in by_image.items():
            answer, entry = _agreed(own), images.entry(_file_name(name, images), file)
            entry = replace(entry, fault=entry.fault or answer.fault)
            if control:
                entry = with_tags(entry, answer.choices.get(control, ()), options.tags)
            shapes = partial(drawing, file.path, name, answer.regions, PENS[options.strokes])
            entries.append(entry if by_choice else replace(entry, drawing=shapes))
    if not (entries := merged(by_file)):
        return None
    return Listing("Label Studio", entries, notes + images.unlisted(entries, "finished task"))


def find_tags(sources: Sources) -> Listing | None:
    return find(sources, tags=True)


def _agreed(answers: list[Answer]) -> Answer:
    first, *others = [answer for answer in answers if answer.accepted] or answers
    if any(other != first for other in others):
        cause = f"has {len(answers)} annotations in Label Studio that differ"
        return replace(first, fault=f"{cause}; keep one, or mark one as the ground truth")
    return first


def _file_name(address: str, images: NamedImages) -> str:
    """Recover an image's file name from its address in Label Studio.

    An upload gains a prefix of eight hexadecimal digits, and loses its spaces and brackets.
    """
    path = unquote(address.rpartition("?d=")[2].partition("?")[0])
    own = re.sub(r"^[0-9a-f]{8}-", "", path.rpartition("/")[2])
    if name := next(filter(images.fitting, (address, path, own)), None):
        return name
    uploads = {file.path.name for file in images.by_upload_name.get(class_name(own), ())}
    return uploads.pop() if len(uploads) == 1 else path


def _answers(file: File) -> list[Answer]:
    """Read a Label Studio export's annotations. Any other file has none."""
    records: Any = []
    with suppress(UnusableFile):  # the COCO and table readers report a broken file
        if file.suffix == ".json":
            records = read_json(file.path)
        elif file.suffix in (".csv", ".tsv") and (
            table := find_table(file.path, [[name] for name in _FLAT_MARKS])
        ):
            own = {plain(name): name for name in (*_BOOKKEEPING, "image")}
            header = [own.get(plain(name), name) for name in table.header]
            records = [dict(zip(header, map(_cell, row), strict=True)) for _, row in table.rows]
    tasks = records if isinstance(records, list) else [records]
    if not all(isinstance(task, dict) for task in tasks):
        return []
    try:
        if any("data" in task and {"annotations", "completions"} & task.keys() for task in tasks):
            return [answer for task in tasks for answer in _nested(task)]
        if any(task.keys() >= set(_FLAT_MARKS) for task in tasks):
            return list(map(_flat, tasks))
    except (AttributeError, KeyError, TypeError) as error:
        raise UnusableFile(file.path, f"is not as Label Studio writes it ({error!r})") from error
    except ValueError as error:
        raise UnusableFile(file.path, str(error)) from error
    return []


def _cell(text: str) -> object:
    if not text.startswith(("[{", '{"', '["')):
        return text
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return {"cut off": text}


def _image_key(data: dict[str, Any], task: object) -> str:
    paths = {
        key: value.rpartition("?d=")[2] for key, value in data.items() if isinstance(value, str)
    }
    keys = [k for k, v in paths.items() if without_image_suffix(p := v.partition("?")[0]) != p]
    if "image" in paths and (not keys or "image" in keys):
        return "image"
    if len(keys) != 1:
        raise ValueError(f"task {task} of Label Studio names {len(keys)} images, not one")
    return keys[0]


def _nested(task: dict[str, Any]) -> list[Answer]:
    """Read a task of the full JSON export. Predictions and drafts are skipped."""
    image, answers = task["data"][_image_key(task["data"], task.get("id"))], []
    for annotation in task.get("annotations") or task.get("completions") or ():
        skipped = annotation.get("was_cancelled") or annotation.get("skipped")
        answer = Answer(image, done=not skipped, accepted=bool(annotation.get("ground_truth")))
        for result in annotation["result"]:
            if result.get("type") in _REMARKS:
                continue
            frame = ("original_width", "original_height", "image_rotation", "item_index")
            value = result["value"] | {key: result[key] for key in frame if key in result}
            _add(answer, str(result.get("from_name")), value)
        answers.append(answer)
    return answers


def _flat(task: dict[str, Any]) -> Answer:
    """Read a task of JSON-MIN or CSV, which put its data and results side by side."""
    key = _image_key(task, task.get("id"))
    done = task.get("annotation_id") not in (None, "") and not is_yes(task.get("was_cancelled"))
    answer = Answer(task[key], done=done)
    for name, given in task.items():
        if name and name != key and name not in _BOOKKEEPING and given not in (None, ""):
            for value in given if isinstance(given, list) else [given]:
                _add(answer, name, value if isinstance(value, dict) else {"choices": [value]})
    return answer


def _add(answer: Answer, control: str, value: dict[str, Any]) -> None:
    if is_region(value):
        answer.regions.append(value)
    elif "choices" in value:
        answer.choices.setdefault(control, []).extend(map(str, value["choices"]))
    elif "cut off" in value:
        answer.fault = (
            f"its {control} is cut off; a spreadsheet shortens long cells, so export again"
        )
    elif not value.keys() & {"text", *_REMARKS}:
        kind = ", ".join(key for key in value if not key.startswith(("original_", "image_")))
        answer.fault = f"its {control} is a kind of Label Studio result that is not read ({kind})"
