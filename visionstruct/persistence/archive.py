"""Records of arrays and plain values, in one zip file that holds no code.

`record.json` is the record's tree, and each array is a `.npy` member. A class takes part by a tag
with a version: a change to what it computes needs a new tag, so that old files keep their meaning.
"""

import dataclasses
import hashlib
import io
import json
import math
import zipfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from visionstruct.errors import ModelError
from visionstruct.persistence.files import atomic_write, remove_abandoned, why_unreadable
from visionstruct.persistence.supplied import Function, Supplied, name_of, recognise
from visionstruct.persistence.upgrades import Fields, upgraded

FORMAT_VERSION = 1
MAX_UNPACKED_BYTES = 4 * 2**30
MAX_RECORD_BYTES = 256 * 2**20
_HEADER_BYTES = 1024  # an upper bound on an array's header
_RECORD = "record.json"
_T = TypeVar("_T", bound=type)
_classes: dict[str, type] = {}
_tags: dict[type, str] = {}
_stored_as: dict[type, dict[str, str]] = {}


def storable(tag: str, **stored_as: str) -> Callable[[_T], _T]:
    """Register a dataclass under a tag, so that it can be written and read.

    Its field names are part of the file format. A renamed field gives its stored name as a keyword:
    `box_head="reviewer"`.
    """

    def register(kind: _T) -> _T:
        _classes[tag], _tags[kind], _stored_as[kind] = kind, tag, stored_as
        return kind

    return register


def is_storable(value: object) -> bool:
    return type(value) in _tags


def stored_kinds() -> dict[str, type]:
    """Return the storable classes that have been imported so far, by tag."""
    return dict(_classes)


def fingerprint(record: object) -> str:
    arrays: list[np.ndarray] = []
    digest = hashlib.sha256(json.dumps(_pack(record, arrays)).encode())
    for array in arrays:
        digest.update(repr((array.dtype.str, array.shape)).encode() + array.tobytes())
    return digest.hexdigest()[:32]


def write_archive(path: Path, kind: str, record: object, *, compress: bool = True) -> None:
    arrays: list[np.ndarray] = []
    tree = {
        "format": f"visionstruct {kind}",
        "version": FORMAT_VERSION,
        "record": _pack(record, arrays),
        "shapes": [array.shape for array in arrays],
    }
    text = json.dumps(tree, allow_nan=False)
    if len(text) > MAX_RECORD_BYTES:
        raise ModelError(f"{path} was not written: its record is too large ever to be read again")
    # The reader limits how far a file may expand, so one beyond that limit is not compressed.
    size = len(text) + sum(array.nbytes + _HEADER_BYTES for array in arrays)
    method = zipfile.ZIP_DEFLATED if compress and size <= MAX_UNPACKED_BYTES else zipfile.ZIP_STORED
    remove_abandoned(path.parent)
    with atomic_write(path) as stream, zipfile.ZipFile(stream, "w", method) as archive:
        archive.writestr(_RECORD, text)
        for number, array in enumerate(arrays):
            with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def read_archive(
    path: Path,
    kind: str,
    supplied: Sequence[Function] = (),
    import_kinds: Callable[[Fields], object] | None = None,
) -> Any:
    """Read a model file or a checkpoint.

    `supplied` holds the user's own kernel and extractor. `import_kinds` sees the record's fields,
    still packed, and imports the classes that they need.
    """
    foreign = ModelError(f"{path} is not a visionstruct {kind}")
    try:
        if not is_archive(path):
            raise foreign
    except IsADirectoryError:
        raise ModelError(
            f"{path} is a folder, not a {kind} file; the model comes before the data"
        ) from None
    except OSError as error:
        raise ModelError(why_unreadable(Path(path), error)) from None
    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(path, archive)
            tree = json.loads(archive.read(_RECORD))
            if tree["format"] != f"visionstruct {kind}":
                raise foreign
            if tree["version"] > FORMAT_VERSION:
                raise _newer(path, f"format version {tree['version']}")
            if import_kinds:
                import_kinds(tree["record"].get("fields", {}))
            return _Reader(path, archive, supplied, tree.get("shapes")).unpack(tree["record"])
    except ModelError:
        raise
    except Exception as error:  # zip, zlib, JSON and NumPy each raise their own types
        raise ModelError(f"{path} is truncated or damaged ({error})") from None


def is_archive(path: Path) -> bool:
    """Whether a file starts as ours do, which holds for a truncated one too."""
    with path.open("rb") as stream:
        start = stream.read(64)
    return start.startswith(b"PK") and _RECORD.encode() in start


def _newer(path: Path, what: str) -> ModelError:
    return ModelError(f"{path} was written by a newer visionstruct ({what}); upgrade to read it")


def _check_size(path: Path, archive: zipfile.ZipFile) -> None:
    total = sum(member.file_size for member in archive.infolist())
    limit = max(MAX_UNPACKED_BYTES, path.stat().st_size)
    if total > limit or archive.getinfo(_RECORD).file_size > MAX_RECORD_BYTES:
        raise ModelError(f"{path} would unpack to {total / 2**20:.0f} MiB, which is over the limit")


def _pack(value: Any, arrays: list[np.ndarray]) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": repr(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.ndarray):
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if isinstance(value, tuple | list):
        return [_pack(item, arrays) for item in value]
    if isinstance(value, Mapping):
        return {"items": _pack(list(value.items()), arrays)}
    if type(value) in _tags:
        names, stored_as = [f.name for f in dataclasses.fields(value)], _stored_as[type(value)]
        fields = {stored_as.get(n, n): _pack(getattr(value, n), arrays) for n in names}
        return {"type": _tags[type(value)], "fields": fields}
    if isinstance(value, Supplied):
        return {"supplied": value.name, "probe": value.probe, "answer": value.answer}
    if callable(value):
        return {"supplied": name_of(value)}
    raise TypeError(f"cannot store a {type(value).__name__}")


@dataclasses.dataclass
class _Reader:
    path: Path
    archive: zipfile.ZipFile
    supplied: Sequence[Function]
    shapes: list[list[int]] | None  # the arrays' shapes; None in files of earlier releases

    def unpack(self, tree: Any) -> Any:
        match tree:
            case list():
                return tuple(map(self.unpack, tree))
            case {"float": text}:
                return float(text)
            case {"array": number}:
                # Read whole, so that the zip's checksum is tested.
                array = np.load(io.BytesIO(self.archive.read(f"{number}.npy")), allow_pickle=False)
                if self.shapes and list(array.shape) != self.shapes[number]:
                    raise ValueError(f"its array {number} has the wrong shape")
                return array
            case {"items": items}:
                return dict(self.unpack(items))
            case {"type": tag, "fields": fields}:
                tag, values = upgraded(tag, {name: self.unpack(v) for name, v in fields.items()})
                if tag not in _classes:
                    raise _newer(self.path, f"it holds a {tag!r}")
                names = {stored: own for own, stored in _stored_as[_classes[tag]].items()}
                return _classes[tag](**{names.get(n, n): value for n, value in values.items()})
            case {"supplied": name}:
                probe, answer = (tuple(tree.get(key, ())) for key in ("probe", "answer"))
                try:
                    return recognise(self.supplied, name, probe, answer)
                except LookupError as error:
                    raise ModelError(
                        f"{self.path} was trained with your own kernel or extractor {name!r}; "
                        f"{error}"
                    ) from None
        return tree
