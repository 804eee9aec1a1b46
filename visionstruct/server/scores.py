"""The running score: each accepted image is scored by a model that had not seen its labels."""

from contextlib import suppress
from pathlib import Path
from statistics import fmean
from typing import Any

from visionstruct.datasets.tables.sheets import csv_bytes, read_csv
from visionstruct.errors import DataError
from visionstruct.learning.editor import Proposer
from visionstruct.persistence.files import atomic_write

TABLE = "scores.csv"
WAITING = 512  # the most images whose proposing model is kept until they are accepted


class Scores:
    def __init__(self, folder: Path) -> None:
        self.path = folder / TABLE
        self.unseen: dict[str, Proposer] = {}
        self.values: dict[str, float] = {}
        with suppress(DataError, ValueError):  # a missing or damaged table is ignored
            sheet = read_csv(self.path, ("image", "score"))
            self.values = {row[0]: float(sheet.numeral(row[1])) for _, row in sheet.rows}

    def expect(self, name: str, proposer: Proposer, digest: str) -> None:
        if digest not in proposer.model.training_.image_digests:
            self.unseen[name] = proposer
        for old in list(self.unseen)[:-WAITING]:
            self.unseen.pop(old, None)

    def record(self, name: str, score: float | None) -> None:
        values = {image: value for image, value in self.values.items() if image != name}
        values |= {} if score is None else {name: round(score, 4)}
        if values != self.values:
            self.values = values
            with atomic_write(self.path, durable=False) as stream:
                stream.write(csv_bytes(("image", "score"), values.items()))

    def summary(self, latest: int) -> dict[str, Any]:
        """Return the moving average of the `latest` scores, after each image."""
        values = list(self.values.values())[-200 - latest :]
        ends = range(max(len(values) - 200, 0) + 1, len(values) + 1)
        curve = [fmean(values[max(end - latest, 0) : end]) for end in ends]
        return {"curve": curve, "images": min(len(values), latest)}
