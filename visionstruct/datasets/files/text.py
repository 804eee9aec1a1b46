"""Reading annotation files, with a limit on their size, and the numbers in them."""

import json
import math
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from visionstruct.errors import DataError

MAX_SMALL_FILE_BYTES = 20_000_000  # the limit for one image's labels, or a list of classes
MAX_LARGE_FILE_BYTES = 1_000_000_000  # the limit for a whole data set's labels or predictions
MAX_COORDINATE = 1e9


class UnusableFile(DataError):
    """A fault of one file, which leaves the rest of the data usable."""

    def __init__(self, file: object, cause: str) -> None:
        super().__init__(file, cause)
        self.file, self.cause = str(file), cause

    def __str__(self) -> str:
        return f"{self.file}: {self.cause}"


class Unclear(DataError):
    """Labels that can be read in two ways, so the user must choose. No other format is tried."""


def read_bytes(path: Path, limit: int = MAX_LARGE_FILE_BYTES) -> bytes:
    try:
        if path.stat().st_size > limit:
            raise UnusableFile(path, f"is larger than the limit of {limit // 10**6:,} MB")
        return path.read_bytes()
    except OSError as error:
        raise UnusableFile(path, f"cannot be read: {error.strerror}") from error


def read_text(path: Path, limit: int = MAX_LARGE_FILE_BYTES) -> str:
    try:
        return read_bytes(path, limit).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UnusableFile(path, "is not UTF-8 text; save it again as UTF-8") from error


def read_lines(path: Path, limit: int = MAX_LARGE_FILE_BYTES) -> list[tuple[int, str]]:
    """Return each line that is not blank, trimmed, with its number."""
    lines = enumerate(read_text(path, limit).splitlines(), start=1)
    return [(number, line.strip()) for number, line in lines if line.strip()]


def read_json(path: Path) -> Any:
    content = read_bytes(path)
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        raise UnusableFile(path, f"is not valid JSON: {error}") from error


def read_xml(path: Path, limit: int) -> Element:
    content = read_bytes(path, limit)
    try:
        return ElementTree.fromstring(content.lstrip())
    except DefusedXmlException as error:
        raise UnusableFile(path, "declares XML entities, which are refused") from error
    except (ParseError, ValueError, LookupError) as error:
        raise UnusableFile(path, f"is not valid XML: {error}") from error


def class_name(text: str) -> str:
    """Normalise a class name: compose its accents, and make its spaces plain and trimmed."""
    return unicodedata.normalize("NFC", text).replace("\xa0", " ").strip()


def look_alikes(names: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Yield pairs of names that differ only in case, in letter width or by a full stop."""
    seen: dict[str, str] = {}
    for name in names:
        first = seen.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), name)
        if first != name:
            yield first, name


def to_number(value: object, what: str) -> float:
    """Parse a finite number. The ValueError names `what`, and the caller adds the file."""
    if isinstance(value, str):
        value = value.replace("\N{MINUS SIGN}", "-")
    try:
        number = float(value) if isinstance(value, str | int | float) else math.nan
    except (ValueError, OverflowError):
        number = math.nan
    if isinstance(value, bool) or not math.isfinite(number):
        hint = " with a decimal point" if isinstance(value, str) and "," in value else ""
        raise ValueError(f"{what} is {value!r:.40}, not a number{hint}")
    return number


def to_coordinate(value: object, what: str) -> float:
    number = to_number(value, what)
    if abs(number) > MAX_COORDINATE:
        raise ValueError(f"{what} is {number:g}, far beyond any image")
    return number


def is_yes(value: object) -> bool:
    return str(value).strip().lower() in ("1", "1.0", "true", "yes")
