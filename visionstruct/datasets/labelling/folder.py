"""The page's own folder: its settings, and each image's labels as ordinary files."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from visionstruct.datasets.files.text import UnusableFile, read_json
from visionstruct.datasets.files.tree import PAGE_FOLDER, list_files
from visionstruct.datasets.records import TaskName

SETTINGS = "settings.json"

State = Literal["started", "done"]
Files = Mapping[str, bytes | None]  # new contents by their names in the folder; None deletes one


@dataclass
class LabelClass:
    name: str
    colour: str
    was: list[str] = field(default_factory=list)  # its earlier names, which older labels may have


@dataclass
class Settings:
    classes: list[LabelClass] = field(default_factory=list)
    reading: dict[str, Any] = field(default_factory=dict)  # the flags that the data needs
    existing: bool = True  # whether labels from other tools count
    objects: bool = False  # whether accepted masks number their objects

    def named(self, name: str) -> str:
        """A class's name of today."""
        return next((one.name for one in self.classes if name in one.was), name)

    def encoded(self) -> bytes:
        return json.dumps(asdict(self), indent=1).encode()


class LabelFolder:
    def __init__(self, root: Path, task: TaskName) -> None:
        self.path = root / PAGE_FOLDER / task

    def settings(self) -> Settings | None:
        """None if the page has never been opened here."""
        if not (file := self.path / SETTINGS).is_file():
            return None
        stated = read_json(file)
        try:
            return Settings(**stated | {"classes": [LabelClass(**c) for c in stated["classes"]]})
        except (TypeError, KeyError) as error:
            raise UnusableFile(file, f"is not as the labelling page wrote it ({error})") from None

    def images_in(self, subfolder: str, suffix: str) -> set[str]:
        """The names of the images that have a file there."""
        files = list_files(self.path / subfolder) if (self.path / subfolder).is_dir() else []
        return {file.name.removesuffix(suffix) for file in files if file.name.endswith(suffix)}
