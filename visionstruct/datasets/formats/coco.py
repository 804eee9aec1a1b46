"""Read the images, splits and boxes of COCO JSON."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from visionstruct.datasets.boxes.objects import (
    ROTATED,
    Annotation,
    Box,
    LabelledBox,
    from_coco,
    stated_size,
)
from visionstruct.datasets.files.text import (
    Unclear,
    UnusableFile,
    class_name,
    is_yes,
    read_json,
    to_coordinate,
)
from visionstruct.datasets.files.tree import File, split_mentioned, split_of
from visionstruct.datasets.formats.attributes import Flags, flags_of
from visionstruct.datasets.formats.listing import CocoImage, Entry, Listing
from visionstruct.datasets.formats.named_images import NamedImages
from visionstruct.datasets.formats.sources import Sources
from visionstruct.datasets.masks.shapes import hull, rectangle_corners
from visionstruct.datasets.records import CocoIds
from visionstruct.errors import DataError


def find(sources: Sources) -> Listing | None:
    return list_coco(sources.photographs, sources.labels, sources.options.crowds)


def list_coco(images: Sequence[File], files: Sequence[File], crowds: str | None) -> Listing | None:
    candidates = [file for file in files if file.suffix == ".json"]
    # COCO's own folder also holds captions and keypoints of the same images.
    candidates = [file for file in candidates if file.stem.startswith("instances")] or candidates
    named = NamedImages(images)
    entries: list[Entry] = []
    broken: list[Entry] = []
    for file in candidates:
        split = split_mentioned(file.stem) or split_of(file.folders)
        try:
            entries += [replace(_entry(item, file, named), source=file) for item in _read(file)]
        except UnusableFile as fault:
            broken.append(Entry(file, split, fault=fault.cause))
    if not entries:
        if broken:
            raise UnusableFile(broken[0].image.path, str(broken[0].fault))
        return None
    _refuse_repeats(entries)
    notes = named.unlisted(entries, "COCO file")
    notes += _resolve_crowds([entry.coco for entry in entries if entry.coco], crowds)
    return Listing("COCO", entries + broken, notes, _class_values(entries))


def _resolve_crowds(items: Sequence[CocoImage], choice: str | None) -> list[str]:
    """Clear `iscrowd` where it only marks a run-length mask, as brush tools use it."""
    cleared = unclear = alone = ordinary = 0
    for item in items:
        single = [a.get("category_id") for a in item.annotations if not is_yes(a.get("iscrowd"))]
        ordinary += len(single)
        for crowd in (a for a in item.annotations if is_yes(a.get("iscrowd"))):
            brushed = not choice and isinstance(crowd.get("segmentation"), dict)
            # CVAT writes "attributes".
            if choice == "objects" or (brushed and "attributes" in crowd):
                crowd["iscrowd"], cleared = 0, cleared + 1
            elif brushed:
                unclear += 1
                alone += crowd.get("category_id") not in single
    # True crowds are rare, and appear beside single objects of the same class.
    if unclear > ordinary or 2 * alone > unclear:
        raise Unclear(
            f"{items[0].file}: {unclear:,} of {unclear + cleared + ordinary:,} annotations are "
            "masks with iscrowd 1, which some tools give every brush mask; say which they are with "
            "--crowds objects or --crowds void"
        )
    return [f"masks with iscrowd 1, read as objects (see --crowds): {cleared:,}"] if cleared else []


def _class_values(entries: Sequence[Entry]) -> dict[str, int]:
    """Give each class a mask value: its category id, if the files agree and no used id is 0."""
    items = [entry.coco for entry in entries if entry.coco]
    files = {item.file: item.categories for item in items}
    pairs = list(dict.fromkeys(pair for some in files.values() for pair in some.items()))
    if not any(str(a.get("category_id")) == "0" for item in items for a in item.annotations):
        pairs = [pair for pair in pairs if pair[0] != 0]
    ids = {name: key for key, name in pairs if isinstance(key, int) and 0 < key < 255}
    if len(set(ids.values())) == len(pairs):
        return ids
    return {name: n for n, name in enumerate(dict.fromkeys(name for _, name in pairs), start=1)}


def coco_id(value: object, what: str) -> int | str:
    """Normalise an id, which the file may give as 7, 7.0 or "7"."""
    if isinstance(value, str):
        plain = value.isascii() and value.isdigit() and len(value) < 20
        return int(value) if plain and str(int(value)) == value else value
    if isinstance(value, int) or (isinstance(value, float) and value.is_integer()):
        return int(value)
    raise ValueError(f"{what} is {value!r:.40}, not an id")


def coco_box(bbox: object, place: str) -> Box:
    if not isinstance(bbox, list) or len(bbox) != 4:
        raise ValueError(f"{place} needs a bbox of four numbers; it has {bbox!r:.60}")
    return from_coco([to_coordinate(value, f"a bbox value of {place}") for value in bbox])


def flags(annotation: dict[str, Any]) -> Flags:
    own = {key: annotation.get(key) for key in ("iscrowd", "ignore", "difficult")}
    attributes = {k: v for k, v in _attributes(annotation).items() if k != "rotation"}
    return flags_of(attributes | {key: value for key, value in own.items() if is_yes(value)})


def _attributes(annotation: dict[str, Any]) -> dict[str, Any]:
    attributes = annotation.get("attributes")
    return attributes if isinstance(attributes, dict) else {}


def _read(file: File) -> list[CocoImage]:
    """Read the images of one COCO file. Any other JSON file has none."""
    document = read_json(file.path)
    if not isinstance(document, dict) or not {"images", "categories"} <= document.keys():
        return []
    try:
        records = _by_id(document, "categories")
        categories = {key: class_name(_name(item, "name")) for key, item in records.items()}
        ids = {categories[key]: item["id"] for key, item in records.items()}
        images = _by_id(document, "images")
        annotations = defaultdict(list)
        for item in _records(document, "annotations"):
            key = coco_id(item.get("image_id"), f"image_id of annotation {item.get('id')}")
            if key not in images:
                raise ValueError(f"annotation {item.get('id')} is of image {key}, which it lacks")
            if "segments_info" in item:
                raise ValueError("is panoptic COCO, which is not read; give the instances file")
            annotations[key].append(item)
        for image in images.values():
            image["file_name"] = _name(image, "file_name")
    except ValueError as error:
        raise UnusableFile(file.path, str(error)) from error
    return [
        CocoImage(file.path, item, annotations[key], categories, ids)
        for key, item in images.items()
    ]


def _records(document: dict[str, Any], key: str) -> list[dict[str, Any]]:
    records = document.get(key)
    if not isinstance(records, list) or not all(isinstance(item, dict) for item in records):
        raise ValueError(f'"{key}" is missing, or is not a list of objects')
    return records


def _by_id(document: dict[str, Any], key: str) -> dict[int | str, dict[str, Any]]:
    records: dict[int | str, dict[str, Any]] = {}
    for item in _records(document, key):
        own = coco_id(item.get("id"), f'an id in "{key}"')
        # Results must repeat the id as written.
        item["id"] = item["id"] if isinstance(item["id"], str) else own
        if records.setdefault(own, item) != item:
            raise ValueError(f'"{key}" has the id {item["id"]} twice')
    return records


def _name(record: dict[str, Any], key: str) -> str:
    value = record.get(key)
    if not isinstance(value, str | int) or not str(value).strip():
        raise ValueError(f'the record with id {record["id"]} has no "{key}"')
    return str(value).strip()


def _entry(item: CocoImage, file: File, images: NamedImages) -> Entry:
    entry = images.entry(item.image["file_name"], file)
    return (
        entry if entry.fault else replace(entry, annotation=partial(_annotation, item), coco=item)
    )


def _refuse_repeats(entries: Sequence[Entry]) -> None:
    seen: dict[tuple[File, str | None], CocoImage] = {}
    for entry in entries:
        if entry.coco:
            first = seen.setdefault((entry.image, entry.split), entry.coco)
            if first.file != entry.coco.file:
                raise DataError(
                    f"{first.file} and {entry.coco.file} both label {entry.image.name}; "
                    "choose one with --annotations"
                )
            if first is not entry.coco:
                raise UnusableFile(first.file, f"lists {entry.image.name} under two ids")


def place_of(annotation: dict[str, Any], item: CocoImage) -> str:
    return f"annotation {annotation.get('id')} of {item.image['file_name']}"


def label_of(annotation: dict[str, Any], item: CocoImage) -> str:
    place = place_of(annotation, item)
    key = coco_id(annotation.get("category_id"), f"category_id of {place}")
    if key not in item.categories:
        raise ValueError(f'{place} has category {key}, which "categories" lacks')
    return item.categories[key]


def _annotation(item: CocoImage) -> Annotation:
    boxes, oddities = [], []
    try:
        for annotation in item.annotations:
            place = place_of(annotation, item)
            box = coco_box(annotation.get("bbox"), place)
            if turn := _rotation(annotation, place):
                box = hull(rectangle_corners(box, turn))
                oddities.append(ROTATED)
            difficult, crowd, unread = flags(annotation)
            oddities += unread
            label = label_of(annotation, item)
            boxes.append(LabelledBox(label, box, place, difficult or crowd, crowd))
    except ValueError as error:
        raise UnusableFile(item.file, str(error)) from error
    size = stated_size(*map(item.image.get, ("width", "height")))
    return Annotation(item.file, boxes, size, oddities=oddities)


def _rotation(annotation: dict[str, Any], place: str) -> float:
    """Read the angle that CVAT stores beside the upright form of a rotated box."""
    if unread := [key for key in ("rotation", "angle", "theta") if annotation.get(key)]:
        raise ValueError(f'{place} is turned by "{unread[0]}", whose unit COCO does not define')
    turn = _attributes(annotation).get("rotation")
    return to_coordinate(turn, f"the rotation of {place}") % 360 if turn else 0


def ids_of(entries: Sequence[Entry]) -> CocoIds | None:
    """Return the entries' COCO ids, or None unless they all come from one file."""
    items = {entry.image.name: entry.coco for entry in entries if entry.coco}
    if len({item.file for item in items.values()}) != 1:
        return None
    images = {name: item.image["id"] for name, item in items.items()}
    return CocoIds(images, next(iter(items.values())).category_ids)
