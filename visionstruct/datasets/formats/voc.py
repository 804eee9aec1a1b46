"""Read PASCAL VOC's XML, which has one file for each image."""

from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element

from visionstruct.datasets.boxes.objects import (
    ROTATED,
    Annotation,
    LabelledBox,
    from_voc,
    stated_size,
)
from visionstruct.datasets.files.left_out import left_out
from visionstruct.datasets.files.pairing import pair, pair_by_stated_name
from visionstruct.datasets.files.text import (
    MAX_SMALL_FILE_BYTES,
    UnusableFile,
    read_xml,
    to_coordinate,
)
from visionstruct.datasets.files.tree import split_of
from visionstruct.datasets.formats.attributes import flags_of
from visionstruct.datasets.formats.listing import Entry, Listing, unpaired_entry
from visionstruct.datasets.formats.sources import Sources
from visionstruct.datasets.masks.shapes import hull, rectangle_corners

CORNERS = ("xmin", "ymin", "xmax", "ymax")
_DIFFICULT = dict.fromkeys(("", "0", "false", "no", "unspecified"), False)
_DIFFICULT |= dict.fromkeys(("1", "true", "yes"), True)


def find(sources: Sources) -> Listing | None:
    images, files = sources.photographs, sources.labels
    pairing = pair(images, [file for file in files if file.suffix == ".xml"])
    pair_by_stated_name(images, pairing, lambda path: _text(_parse(path), "filename"))
    if not pairing.partners and not pairing.ambiguous:
        return None
    entries = [
        Entry(
            image,
            split_of(image.folders + xml.folders),
            annotation=partial(read_voc, xml.path),
            source=xml,
        )
        if (xml := pairing.partners.get(image))
        else unpaired_entry(image, pairing, "XML annotation")
        for image in images
    ]
    return Listing("VOC", entries, [*left_out("XML files without an image", pairing.spare)])


def read_voc(path: Path) -> Annotation:
    root = _parse(path)
    items, oddities = root.findall("{*}object"), list[str]()
    try:
        if len(items) < len(root.findall(".//{*}object")):
            raise ValueError("has an <object> inside another element, where VOC has none")
        boxes = [_object(item, f"object {n}", oddities) for n, item in enumerate(items, start=1)]
    except ValueError as error:
        raise UnusableFile(path, str(error)) from error
    size = stated_size(_text(root, "size/{*}width"), _text(root, "size/{*}height"))
    return Annotation(path, boxes, size, oddities=oddities)


def _parse(path: Path) -> Element:
    root = read_xml(path, MAX_SMALL_FILE_BYTES)
    if root.tag.rpartition("}")[2] != "annotation":
        raise UnusableFile(path, f"is not VOC XML: it starts with <{root.tag}>, not <annotation>")
    return root


def _text(element: Element, tag: str) -> str:
    return element.findtext("{*}" + tag, "").strip()


def _object(item: Element, place: str, oddities: list[str]) -> LabelledBox:
    label = _text(item, "name")
    if item.find("{*}robndbox") is not None:
        raise ValueError(f"{place} is roLabelImg's <robndbox>, which is not read")
    for tag in ("rotation", "angle"):
        if (_text(item, tag) or _text(item, "bndbox/{*}" + tag)).strip("0."):
            raise ValueError(f"{place} is turned by <{tag}>, whose unit VOC does not define")
    box = item.find("{*}bndbox")  # only a direct child, since each <part> has its own
    if not label or box is None:
        raise ValueError(f"{place} has no <{'bndbox' if label else 'name'}>")
    corners = [to_coordinate(_text(box, tag), f"<{tag}> of {place}") for tag in CORNERS]
    if corners[2] < corners[0] or corners[3] < corners[1]:
        raise ValueError(f"{place} ({label}) has reversed corners")
    difficult = _text(item, "difficult")
    if difficult.lower() not in _DIFFICULT:
        raise ValueError(f"<difficult> of {place} is {difficult!r}, not 0 or 1")
    # CVAT writes attributes, and stores a rotated box as an upright one and an angle.
    given = {_text(a, "name"): _text(a, "value") for a in item.iterfind("{*}attributes/*")}
    upright = from_voc(corners)
    if turn := to_coordinate(given.pop("rotation", 0) or 0, f"the rotation of {place}") % 360:
        upright = hull(rectangle_corners(upright, turn))
        oddities.append(ROTATED)
    flags = flags_of(given)
    oddities += flags.oddities
    hard = _DIFFICULT[difficult.lower()] or flags.difficult or flags.crowd
    return LabelledBox(label, upright, place, hard, flags.crowd)
