"""The page's quick model: when it is fitted again, and what it proposes, scores and doubts."""

import secrets
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from typing import Any, TypeVar

import numpy as np

from visionstruct.datasets.records import Dataset, Sample
from visionstruct.datasets.splits.subsets import classes_of
from visionstruct.errors import DataError
from visionstruct.learning.editor import Json, Proposer
from visionstruct.server.labels import Labels
from visionstruct.server.scores import Scores
from visionstruct.server.trainer import Job, Trainer

FEATURES = "classic", "dinov2"
HELD_OUT_DOUBT = 10.0  # added to a doubt if a held-out model disagrees too

_Answer = TypeVar("_Answer")


class Assistant:
    def __init__(self, labels: Labels, given: Any) -> None:
        self.labels, self.scores = labels, Scores(labels.data.folder.path)
        self.given = self.proposer = given and self.adopted(given)
        self.learning, self.features = given is None, FEATURES[0]
        self.step: str | None = None
        self.error: str | None = None
        self.hint: str | None = None
        self.order: dict[str, bool] = {}  # the images to label next, and whether each is unfamiliar
        self._recent: list[str] = []
        self._ids: dict[str, int] = {}  # the class ids of the model that is being fitted
        self._predicting, self._scoring = threading.Lock(), ThreadPoolExecutor(1)
        self.trainer = Trainer(self._job, self._on_event)
        labels.listeners.append(self._changed)
        self.trainer.wake()

    def adopted(self, model: Any) -> Proposer:
        """Match the classes of a model from outside the page to the page's, by name."""
        settings, names = self.labels.settings, map(str, getattr(model, "classes_", ()))
        ids = {name: settings.ids.get(settings.adopted(name) or "", -1) for name in names}
        return Proposer(model, settings.ids | ids, secrets.token_hex(8))

    def state(self) -> Json:
        editor, order = self.labels.editor, self.order
        with self.labels.lock:
            drawing = {"tool": editor.only_tool(self.proposer), "formats": editor.formats}
        return drawing | {
            "model": self.proposer and self.proposer.key,
            "order": list(order),
            "unfamiliar": [name for name, unlike in order.items() if unlike],
            "score": {"metric": editor.metric, **self.scores.summary(editor.scored)},
            **{k: getattr(self, k) for k in ("learning", "features", "step", "error", "hint")},
        }

    def configure(self, features: str, learning: bool) -> None:
        if features not in FEATURES:
            raise DataError(f"the features are one of {', '.join(FEATURES)}")
        self.features, self.learning = features, learning
        if self.given and not learning:
            self.proposer = self.given
        self.trainer.wake()

    def proposals(self, names: Sequence[str], other: Proposer | None) -> list[Json | None]:
        """Propose labels for each image, from the `other` model or else the quick one."""
        if not (proposer := other or self.proposer):
            return [None] * len(names)
        pictures, editor = list(map(self.labels.picture, names)), self.labels.editor
        for name in names:
            if self.labels.data.state(name) is None:
                self.scores.expect(name, proposer, editor.image(name).digest)
        pairs = zip(self._asked(editor.proposals, proposer, names), pictures, strict=True)
        return [own | {"model": proposer.key, "picture": picture} for own, picture in pairs]

    def review(self, id: object) -> list[Json]:
        """List the images or boxes of one class, with those that the model doubts first."""
        labels, cards = self.labels, list[Json]()
        editor = labels.editor
        wanted = editor.known_class(id)
        for name in self._latest_first(every=True):
            # The page reports the fault when the image is opened.
            with suppress(DataError), labels.lock:
                found = editor.cards(name, wanted) if labels.sample(name) else []
                cards += [card | {"picture": labels.picture(name)} for card in found]
        if proposer := self.proposer:
            held_out = {one.image for one in proposer.model.doubts_ if not one.box}
            latest = islice(
                dict.fromkeys(card["image"] for card in cards), editor.max_training_images
            )
            judged = held_out | set(latest)
            some = [card for card in cards if card["image"] in judged]
            doubts = self._asked(lambda: editor.doubts(proposer, editor.known_class(id), some))
            for card, doubt in zip(some, doubts, strict=True):
                card["doubt"] = doubt + HELD_OUT_DOUBT * (card["image"] in held_out)
        return sorted(cards, key=lambda card: -card.get("doubt", -np.inf))

    def taught(self) -> list[str]:
        """List the images to train on, the latest first, without test and validation splits."""
        data, names = self.labels.data, self._latest_first()
        return [name for name in names if data.splits_of[name] not in ("test", "val")]

    def _asked(self, work: Callable[..., _Answer], *arguments: object) -> _Answer:
        """Run a prediction. Edits go on meanwhile, so it starts over if the classes change."""
        while True:
            with self._predicting:
                classes = self.labels.settings.classes
                try:
                    answer = work(*arguments)
                except (LookupError, ValueError):
                    if self.labels.settings.classes == classes:
                        raise
                else:
                    if self.labels.settings.classes == classes:
                        return answer

    def _latest_first(self, every: bool = False) -> list[str]:
        with self.labels.lock:
            data = self.labels.data
            names = [*self._recent, *reversed(data.own)]
        names += _shuffled(list(data.older), 0)
        known = filter(data.images.__contains__, dict.fromkeys(names))
        return list(known if every else filter(data.teaches, known))

    def _changed(self, names: Sequence[str]) -> None:
        self._recent = list(dict.fromkeys([*names, *self._recent]))[
            : self.labels.editor.max_training_images
        ]
        for name in names:
            if proposer := self.scores.unseen.get(name):
                self._scoring.submit(self._score, name, proposer)
        self.trainer.wake()

    def _score(self, name: str, proposer: Proposer) -> None:
        sample = self.labels.sample(name) if self.labels.data.state(name) == "done" else None
        score = self._asked(self.labels.editor.agreement, proposer, sample) if sample else None
        self.scores.record(name, score)

    def _job(self) -> Job | None:
        labels, samples, unlabelled = self.labels, list[Sample](), []
        editor, task, before = labels.editor, labels.task.name, labels.settings
        for name in sorted(self.taught()[: editor.max_training_images]) if self.learning else ():
            with suppress(DataError):  # the page reports the fault when the image is opened
                samples += filter(None, [labels.sample(name)])
        if labels.settings.classes != before.classes:  # the classes changed meanwhile
            return self._job()
        self.hint = editor.lacking(samples) if self.learning else None
        if self.hint or not (self.learning or self.proposer):
            return None
        new = [name for name in labels.data.images if labels.data.state(name) is None]
        for name in _shuffled(new, len(samples) // 4)[: editor.most_ranked]:
            with suppress(DataError):
                unlabelled.append(editor.image(name))
        self._ids, options = before.ids, {**editor.quick, "features": self.features}
        if not self.learning:
            return Job(task, None, options, unlabelled, self.proposer.model)
        taught = Dataset(task, "", "", None, tuple(samples), classes_of(samples))
        return Job(task, taught, options, unlabelled)

    def _on_event(self, kind: str, value: Any) -> None:
        if kind == "model" and self.learning:
            self.proposer, self.error = Proposer(value, self._ids, secrets.token_hex(8)), None
        elif kind == "order":
            self.order = dict(value)
        elif kind == "error":
            self.error = value
        elif kind in ("step", "idle"):
            self.step = value


def _shuffled(names: Sequence[str], seed: int) -> list[str]:
    return [names[n] for n in np.random.default_rng(seed).permutation(len(names)).tolist()]
