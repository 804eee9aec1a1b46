"""Describe the files that look like labels, but that no format reads."""

import re
from collections.abc import Sequence

from visionstruct.datasets.files.text import UnusableFile
from visionstruct.datasets.files.tree import File
from visionstruct.datasets.formats.box_table import box_columns
from visionstruct.datasets.formats.image_tables import read_image_table, table_files
from visionstruct.datasets.formats.named_images import NamedImages
from visionstruct.datasets.formats.sources import Sources
from visionstruct.datasets.images.decoding import read_start
from visionstruct.datasets.tables.sheets import read_rows

_START_BYTES = 20_000
_MOST_NAMED = 3
_BY_SUFFIX = {
    suffix: kind
    for kind, suffixes in {
        "a workbook (save it as CSV)": ".xlsx .xls .ods .numbers",
        "NumPy arrays (save masks as PNG or TIFF)": ".npy .npz",
        "MATLAB data": ".mat",
        "HDF5 data or an ilastik project (export masks as PNG or TIFF)": ".h5 .hdf5 .ilp",
        "a volume (save its slices as PNG or TIFF)": ".nii .nii.gz .nrrd .mha",
        "ImageJ's ROIs (save them as a mask)": ".roi roiset.zip rois.zip",
        "map or QuPath outlines (rasterise them as masks)": ".geojson .shp .gpkg .kml .qpdata",
        "TensorFlow records": ".tfrecord .record",
        "a Parquet table (save it as CSV)": ".parquet",
        "JSON lines, as Labelbox and SageMaker write": ".jsonl .ndjson .manifest",
        "Labkit's labels (export them as TIFF)": ".labeling",
    }.items()
    for suffix in suffixes.split()
}
_BY_CONTENT = {
    r'"geometryType"|"size":\s*\{.*"objects"': "Supervisely's JSON (export masks, or COCO)",
    r'"type":\s*"Feature': "GeoJSON outlines (rasterise them as masks)",
    r'"coordinates":\s*\{': "Create ML's JSON",
    r'"asset":.*"regions"': "VoTT's JSON (export it as VOC)",
    r'"box2d"|"poly2d"': "Scalabel's or BDD's JSON",
    r'"imgHeight".*"objects"': "Cityscapes' polygons",
    r"<ASAP_Annotations|<Annotations.*<Vertex": "a slide viewer's outlines",
}
# These formats are read, but not for every task.
_OF_OTHER_TASKS = {
    r"^\S+\.(?i:jpe?g|png|bmp|tiff?) +\S": "a list of images and labels (save it as CSV)",
    r"<CellCounter_Marker_File": "ImageJ's Cell Counter points (count them with localize)",
    r"<bndbox|<annotation\b[^$]*<size\b": "VOC's boxes (segment needs --from-boxes)",
    r'"annotation_id"|"was_cancelled"': "Label Studio's JSON, with no finished labels of this kind",
    r'"file_attributes"': "VIA's JSON, with no labels of this kind",
    r'"image_id".*"score"': "COCO results, which are predictions",
    r'"images"|"annotations"|"categories"': 'COCO JSON that lacks "images" or "categories"',
}


def foreign(files: Sequence[File]) -> list[str]:
    """Describe the label files that are in a format which is never read."""
    return _described(files, _BY_CONTENT)


def untaken(sources: Sources) -> list[str]:
    """Describe every file that may have been meant as the labels, for when no format fits."""
    images = NamedImages(sources.photographs)
    tables = [f"{f.name} {_table_fault(f, images)}" for f in table_files(sources)[:_MOST_NAMED]]
    anything = {
        r"^\s*[\[{]": "JSON of a layout that is not read",
        r"^\s*<": "XML of a layout that is not read",
    }
    return tables + _described(sources.labels, _BY_CONTENT | _OF_OTHER_TASKS | anything)


def _described(files: Sequence[File], by_content: dict[str, str]) -> list[str]:
    alike: dict[tuple[str, ...], list[File]] = {}
    for file in files:
        alike.setdefault((*file.folders, file.suffix), []).append(file)
    by_kind: dict[str, list[File]] = {}
    for group in alike.values():
        # Many such files mean one for each image, so only the first is examined.
        for some in [group] if len(group) > 10 else [[file] for file in group]:
            if kind := _kind(some[0], by_content):
                by_kind.setdefault(kind, []).extend(some)
    return [
        f"{first.name}{f' (and {len(more):,} more)' if more else ''} seems to be {kind}"
        for kind, (first, *more) in list(by_kind.items())[:_MOST_NAMED]
    ]


def _kind(file: File, by_content: dict[str, str]) -> str | None:
    if file.suffix not in (".json", ".xml", ".txt") or file.name.endswith(".aux.xml"):
        return next((k for end, k in _BY_SUFFIX.items() if file.name.lower().endswith(end)), None)
    try:
        start = (
            read_start(file.path, file.path, _START_BYTES)
            .replace(b"\0", b"")
            .decode("ascii", "ignore")
        )
    except UnusableFile:
        return None
    return next((k for form, k in by_content.items() if re.search(form, start, re.DOTALL)), None)


def _table_fault(file: File, images: NamedImages) -> str:
    try:
        if table := read_image_table(file, images):
            if (found := box_columns(table)) and len(set(found.box)) == 2:
                return "is a table of points (count them with localize)"
            if found:
                return "is a table of boxes (segment needs --from-boxes)"
            columns = ", ".join(filter(None, table.sheet.header)) or "no header"
            return f"names the images, but has no columns of the labels needed (it has {columns})"
        rows = [row for _, row in next(read_rows(file.path))[1] if any(row)]
    except UnusableFile as fault:
        return fault.cause
    if len(rows) < 2 and not any(images.fitting(cell) for row in rows for cell in row):
        return "has a header and no rows" if rows else "is empty"
    return "has no column that names these images and another of their labels"
