"""The page's last steps: training the full model, applying it, and handing over the files."""

import json
import secrets
import zipfile
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from visionstruct.datasets.files.left_out import LEFT_OUT
from visionstruct.datasets.labelling.exports import Members, files_in, flat_names
from visionstruct.datasets.predictions.draws import TOTALS, totals_table
from visionstruct.datasets.records import MARKS, SOURCE, UNFAMILIAR, Dataset
from visionstruct.datasets.tables.sheets import read_csv
from visionstruct.errors import DataError
from visionstruct.learning.editor import Json, Proposer
from visionstruct.server.assistant import Assistant
from visionstruct.server.checking import Check
from visionstruct.server.jobs import JOBS, Job
from visionstruct.tasks.loading import load

MODEL, QUICK_MODEL, REPORT = "trained.model", "quick.model", "report"
# The jobs' names; the last two are also folders.
TRAIN, RESULTS, OTHER = "train", "results", "other-results"
# The full model's held-out share, and the fewest images at which any are held out.
HELD_OUT, FEWEST_TO_HOLD_OUT = 0.2, 5


class Results:
    def __init__(self, assistant: Assistant, other: Path | None, downloads: Path) -> None:
        self.assistant, self.labels = assistant, assistant.labels
        self.other, self.downloads = other and other.resolve(), downloads
        self.folder = self.labels.data.folder.path.absolute()
        names = [TRAIN, RESULTS, *[OTHER] * bool(other)]
        self.jobs = {name: Job(self.folder, name) for name in names}
        self.check = Check(self.labels)
        self._load = lru_cache(maxsize=1)(lambda path, version: load(path))

    def state(self) -> Json:
        found = {name: job.state() | self._made(job) for name, job in self.jobs.items()}
        report = (self.folder / REPORT / "report.html").is_file()
        return {"jobs": found, "report": report, "applies": self._source()}

    def start(self, name: str) -> None:
        job, labels = self.jobs[name], self.labels
        about = {"run": secrets.token_hex(8), "labels": labels.version, "ids": labels.settings.ids}
        if name == TRAIN:
            job.prepare()
            job.start(self._training(job.scratch), about)
            return
        if not self._source():
            raise DataError("there is no model yet; label a few images first")
        job.prepare()
        path, ids = self._model()
        other = str(self.other) if name == OTHER else None
        given: Json = {
            "task": labels.task.name,
            "root": str(labels.root.absolute()),
            "other": other,
        }
        given |= {"model": str(path), "ids": ids, "out": str(job.scratch / name)}
        command = "visionstruct.server.applying", json.dumps(given)
        job.start([command], about | {"given": given, "model": self._model_version()})

    def begin_check(self) -> None:
        if self._made(self.jobs[RESULTS])["outdated"]:
            raise DataError("the results are out of date; apply the model again first")
        self.check.begin(self.folder / RESULTS)

    def applied(self) -> Proposer | None:
        """Load the model that made the results, so that a row's image shows what was counted."""
        given = (self.jobs[RESULTS].made or {}).get("given")
        if not (given and (path := Path(given["model"])).is_file()):
            return None
        model = self._load(path, path.stat().st_mtime_ns)
        model.jobs = 1
        return Proposer(model, given["ids"], "applied")

    def table(self, name: str) -> Json:
        """Return a row for each image: its class, or a count and any area for each class."""
        folder = self.folder / self.jobs[name].name
        counted = (folder / "counts.csv").is_file()
        sheet = read_csv(folder / ("counts.csv" if counted else "predictions.csv"), ("image",))
        # A class may be named like one of the table's own columns, which come first or last.
        places = {h: n for n, h in reversed(list(enumerate(sheet.header)))}
        places |= {h: n for n, h in enumerate(sheet.header) if h in (SOURCE, *MARKS)}
        rows: dict[str, Json] = {}
        for _, cells in sheet.rows:
            own = {heading: cells[place] for heading, place in places.items()}
            about = {"image": own["image"], SOURCE: own[SOURCE], "values": {}}
            row = rows.setdefault(own["image"], about | {"unfamiliar": own.get(UNFAMILIAR) == "1"})
            row["values"] |= _values(own) if counted else {"class": own["label"]}
        left = folder / LEFT_OUT
        left_out = [row for _, row in read_csv(left, ("file",)).rows] if left.is_file() else []
        columns = list(dict.fromkeys(key for row in rows.values() for key in row["values"]))
        return {"columns": columns, "rows": list(rows.values()), "left_out": left_out}

    def packed(self, what: str) -> str:
        """Make a zip of a job's results, or of the labels in a format, and give its name."""
        if what in (RESULTS, OTHER):
            rows = self.check.totals() if what == RESULTS else []
            totals = {TOTALS: totals_table(rows)} if rows else {}
            return self._zip(f"{what}.zip", files_in(self.folder / what) | totals)
        labels = self.labels
        if what not in labels.editor.formats:
            raise KeyError(what)
        with TemporaryDirectory() as scratch:
            with labels.lock:
                done = (name for name in labels.data.images if labels.data.state(name) == "done")
                if not (samples := tuple(filter(None, map(labels.sample, done)))):
                    raise DataError("no image is done yet; accept some labels first")
                data = Dataset(labels.task.name, "", "", None, samples, ())
                data = data.with_images(flat_names(data.images))
                members = labels.editor.exported(what, data.samples, Path(scratch))
            return self._zip(f"labels-{what}.zip", members)

    def _zip(self, name: str, members: Members) -> str:
        with zipfile.ZipFile(self.downloads / name, "w", strict_timestamps=False) as archive:
            for member, content in members.items():
                inside = member.encode(errors="backslashreplace").decode()
                if isinstance(content, Path):
                    archive.write(content, inside)
                else:
                    archive.writestr(inside, content)
        return name

    def _training(self, scratch: Path) -> list[list[Any]]:
        app, root = ["visionstruct", self.labels.task.name], self.labels.root.absolute()
        train = [*app, "train", root, "--model", scratch / MODEL]
        train += ["--features", self.assistant.features]
        out = ["--out", scratch / REPORT]
        if len(self.assistant.taught()) >= FEWEST_TO_HOLD_OUT:
            return [[*train, "--holdout", HELD_OUT, *out]]
        # There are too few images to hold any out, and the report says so.
        return [train, [*app, "evaluate", scratch / MODEL, root, *out, "--keep-copies"]]

    def _source(self) -> str | None:
        """Say which model is applied: "full", "given" or "quick"."""
        proposer = self.assistant.proposer
        if proposer and proposer is self.assistant.given:
            return "given"
        return "full" if (self.folder / MODEL).is_file() else proposer and "quick"

    def _model(self) -> tuple[Path, Mapping[str, int]]:
        if self._source() == "full":
            path, made = self.folder / MODEL, self.jobs[TRAIN].made
            return path, made["ids"] if made else self.assistant.adopted(load(path)).ids
        path, proposer = self.folder / JOBS / QUICK_MODEL, self.assistant.proposer
        proposer.model.save(path)
        return path, proposer.ids

    def _model_version(self) -> str:
        source = self._source()
        return f"{source} {(self.folder / MODEL).stat().st_mtime_ns if source == 'full' else ''}"

    def _made(self, job: Job) -> Json:
        """Return the run that made the job's files, if any did, and what has changed since."""
        made, labels = job.made, self.labels
        if job.name == OTHER and made and made["given"]["other"] != str(self.other):
            made = None
        if not made:
            return {"made": None, "outdated": None}
        changes = {
            "classes": made["ids"] != labels.settings.ids,
            "labels": job.name != OTHER and made["labels"] != labels.version,
            "model": job.name != TRAIN and made["model"] != self._model_version(),
        }
        outdated = next((what for what, changed in changes.items() if changed), None)
        return {"made": made["run"], "outdated": outdated}


def _values(row: Mapping[str, str]) -> Json:
    found: Json = {f"{row['label']}: count": int(row["count"])}
    if "area" in row:
        unit = {"pixel": "pixels", "given": "units²"}.get(row["unit"], f"{row['unit']}²")
        found[f"{row['label']}: area, {unit}"] = float(row["area"])
    return found
