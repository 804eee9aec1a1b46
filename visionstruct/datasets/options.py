"""What a user can say about data whose layout or conventions are not to be inferred."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from visionstruct.errors import OptionError

Exif = Literal["auto", "apply", "ignore"]


@dataclass(frozen=True)
class ReadOptions:
    images: Path | None = None
    masks: Path | None = None
    annotations: Path | None = None
    # Class names, mask values or colours (#ff0000). An item may hold several, between commas.
    foreground: tuple[str, ...] = ()
    void: tuple[str, ...] = ()  # as `foreground`, or ("none",); empty: inferred
    exif: Exif = "auto"
    skip_bad: bool = False

    def __post_init__(self) -> None:
        if self.exif not in get_args(Exif):
            raise OptionError(f"--exif takes auto, apply or ignore, not {self.exif!r}")
        if self.masks and self.annotations:
            raise OptionError("give --masks or --annotations, not both")
