"""What a labelling page knows and does. It holds no HTTP, and leaves the learning to the app."""

import re
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from visionstruct.datasets.files.text import class_name
from visionstruct.datasets.labelling.data import LabelledData
from visionstruct.datasets.labelling.folder import SETTINGS, LabelClass
from visionstruct.datasets.records import Dataset, Sample
from visionstruct.datasets.splits.subsets import classes_of
from visionstruct.errors import DataError
from visionstruct.learning.editor import Json
from visionstruct.learning.task import Task
from visionstruct.report.palette import ON_PHOTOS
from visionstruct.server.history import History
from visionstruct.server.scores import Scores
from visionstruct.server.trainer import FullTraining, Job, Trainer

FEATURES = "classic", "dinov2"
MOST_CLASSES = 254
HELD_OUT, FEWEST_TO_HOLD_OUT = 0.2, 5
MODEL, REPORT = "trained.model", "report"
_STATES = {None: "n", "started": "s", "done": "d"}


class Session:
    def __init__(self, task: Task, root: Path, data: LabelledData, model: Any) -> None:
        self.task, self.root, self.data, self.settings = task, root, data, data.settings
        self.editor, self.names = task.editor()(data), list(data.images)
        self.history, self.scores = History(data.folder.path), Scores(data.folder.path)
        self.lock = threading.RLock()  # over the labels
        self.given, self.model, self.models, self.edits = model, model, int(bool(model)), 0
        self.learning, self.features = model is None, FEATURES[0]
        self.step: str | None = None
        self.error: str | None = None
        self.hint: str | None = None
        self.order: dict[str, bool] = {}  # whether each is unfamiliar
        self.full: FullTraining | None = None
        self._recent: list[str] = []
        self._predicting, self._scoring = threading.Lock(), ThreadPoolExecutor(1)
        self._add_classes([*data.older_classes(), *map(str, getattr(model, "classes_", ()))])
        if not (self.settings.classes or data.older):
            self._add_classes(self.editor.first_classes)
        self.history.write({SETTINGS: self.settings.encoded()})
        self.trainer = Trainer(self._job, self._news)
        self.trainer.wake()

    def state(self) -> Json:
        order = self.order
        places = {name: n for n, name in enumerate(self.names)} if order else {}
        full = self.full and {"lines": list(self.full.lines), "status": self.full.status}
        return {
            "classes": list(map(asdict, self.settings.classes)),
            "tags": bool(self.settings.reading.get("tags")),
            "objects": self.settings.objects,
            "states": "".join(_STATES[self.data.state(name)] for name in self.names),
            "order": [places[name] for name in order],
            "unfamiliar": [places[name] for name, unlike in order.items() if unlike],
            "score": {"metric": self.editor.metric, **self.scores.summary(self.editor.scored)},
            "undo": bool(self.history.past),
            "redo": bool(self.history.future),
            "full": full,
            **{k: getattr(self, k) for k in ("models", "edits", "learning", "features")},
            **{k: getattr(self, k) for k in ("step", "error", "hint")},
        }

    def labels(self, name: str) -> Json:
        with self.lock:
            if sample := self.editor.sample(name):
                self._add_classes(classes_of([sample]))
            return self.editor.labels(name)

    def proposals(self, names: Sequence[str]) -> list[Json | None]:
        with self._predicting:
            if (model := self.model) is None:
                return [None] * len(names)
            for name in names:
                if self.data.state(name) is None:
                    self.scores.expect(name, model, self.editor.image(name).digest)
            found = self.editor.proposals(model, names)
        with self.lock:
            return list(map(self.editor.shown, names, found))

    def edit(self, names: Sequence[str], edit: Json) -> None:
        with self.lock:
            try:
                self.history.apply(names, self.editor.edited(names, edit))
            except OSError:
                self.editor.forget(names)
                raise
            self._changed(names)

    def step_history(self, back: bool) -> Sequence[str]:
        with self.lock:
            names = self.history.step(back)
            self.editor.forget(names)
            self._changed(names)
            return names

    def set_class(self, place: int, name: str, colour: str | None) -> None:
        """The place after the last adds one."""
        name, classes = class_name(name), self.settings.classes
        if not name or ";" in name or len(name) > 100 or not name.isprintable():
            raise DataError("a class needs a name of up to 100 letters, without a semicolon")
        if any(name in (one.name, *one.was) for one in classes[:place] + classes[place + 1 :]):
            raise DataError(f"another class is or was called {name}")
        if colour and not re.fullmatch("#[0-9a-f]{6}", colour):
            raise DataError("a colour is written #rrggbb")
        with self.lock:
            if place >= len(classes):
                self._add_classes([name])
            own = classes[min(place, len(classes) - 1)]
            old, own.name, own.colour = own.name, name, colour or own.colour
            own.was = sorted({*own.was, old} - {name})
            self.history.write({SETTINGS: self.settings.encoded()})
            if old != name:
                self.history.write(self.editor.renamed(old))
            self.edits += 1

    def set_options(self, features: str, learning: bool, objects: bool) -> None:
        if features not in FEATURES:
            raise DataError(f"the features are one of {', '.join(FEATURES)}")
        with self.lock:
            self.features, self.learning, self.settings.objects = features, learning, objects
            if self.given and not learning:
                self.model = self.given
            self.models += bool(self.model)
            self.history.write({SETTINGS: self.settings.encoded()})
        self.trainer.wake()

    def train_fully(self) -> None:
        if self.full and self.full.status is None:
            raise DataError("the full model is being trained already")
        folder, name = self.data.folder.path.absolute(), self.task.name
        train = [name, "train", self.root.absolute(), "--model", folder / MODEL]
        train += ["--features", self.features]
        out = ["--out", folder / REPORT]
        if len(self._taught()) >= FEWEST_TO_HOLD_OUT:
            self.full = FullTraining([[*train, "--holdout", HELD_OUT, *out]])
        else:
            evaluate = [name, "evaluate", folder / MODEL, self.root.absolute(), *out]
            evaluate.append("--keep-copies")  # too few to hold any out; the report says so
            self.full = FullTraining([train, evaluate])

    def _add_classes(self, names: Sequence[str]) -> None:
        classes = self.settings.classes
        for name in dict.fromkeys(names):
            if not any(name in (one.name, *one.was) for one in classes):
                if len(classes) >= MOST_CLASSES:
                    raise DataError(f"the page takes up to {MOST_CLASSES} classes")
                classes.append(LabelClass(name, ON_PHOTOS[len(classes) % len(ON_PHOTOS)]))
                self.history.write({SETTINGS: self.settings.encoded()})

    def _changed(self, names: Sequence[str]) -> None:
        self.data.reread()
        self.edits += 1
        self._recent = list(dict.fromkeys([*names, *self._recent]))
        for name in names:
            done = self.data.state(name) == "done"
            self._scoring.submit(self._score, name, self.editor.sample(name) if done else None)
        self.trainer.wake()

    def _score(self, name: str, sample: Sample | None) -> None:
        if model := self.scores.unseen.get(name):
            with self._predicting:
                self.scores.record(name, self.editor.agreement(model, sample) if sample else None)

    def _taught(self) -> list[str]:
        """The images to learn from, the latest first. A test split stays out."""
        names = dict.fromkeys([*self._recent, *self.data.own, *self._shuffled(self.names, 0)])
        splits = self.data.splits_of
        return [
            name
            for name in names
            if self.data.teaches(name) and splits.get(name, "test") not in ("test", "val")
        ]

    def _job(self) -> Job | None:
        samples, unlabelled = list[Sample](), []
        for name in sorted(self._taught()[: self.editor.most_taught]) if self.learning else ():
            with suppress(DataError), self.lock:  # opening the image tells the user
                samples += filter(None, [self.editor.sample(name)])
        self.hint = self.editor.lacking(samples) if self.learning else None
        if self.hint or not (self.learning or self.model):
            return None
        with self.lock:
            self._add_classes(classes_of(samples))
        new = [name for name in self.names if self.data.state(name) is None]
        for name in self._shuffled(new, len(samples) // 4)[: self.editor.most_ranked]:
            with suppress(DataError):
                unlabelled.append(self.editor.image(name))
        taught = Dataset(self.task.name, "", "", None, tuple(samples), classes_of(samples))
        options = {**self.editor.quick, "features": self.features}
        if self.learning:
            return Job(self.task.name, taught, options, unlabelled)
        return Job(self.task.name, None, options, unlabelled, self.model)

    def _shuffled(self, names: Sequence[str], seed: int) -> list[str]:
        return [names[n] for n in np.random.default_rng(seed).permutation(len(names))]

    def _news(self, kind: str, value: Any) -> None:
        if kind == "model" and self.learning:
            self.model, self.models, self.error = value, self.models + 1, None
        elif kind == "order":
            self.order = dict(value)
        elif kind == "error":
            self.error = value
        elif kind in ("step", "idle"):
            self.step = value
