"""Fitting the quick model beside the page, in another process, since a graph cut holds the GIL."""

import multiprocessing
import signal
import threading
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from visionstruct.datasets.images.source import ImageSource
from visionstruct.datasets.records import Dataset
from visionstruct.learning.progress import Progress
from visionstruct.tasks.registry import TASKS


class Job(NamedTuple):
    task: str
    taught: Dataset | None  # None to only rank images, with `model`
    options: dict[str, Any]
    unlabelled: list[ImageSource]
    model: Any = None


class Trainer:
    """Fits the page's quick models.

    `job` returns what to do now, or None. `report` gets a kind of event ("step", "model", "order",
    "error" or "idle") and its value.
    """

    def __init__(self, job: Callable[[], Job | None], report: Callable[[str, Any], None]) -> None:
        self._job, self._report = job, report
        self._wanted, self._context = threading.Event(), multiprocessing.get_context("spawn")
        self._outdated = self._context.RawValue("b", False)
        self._process: Any = None
        threading.Thread(target=self._run, daemon=True).start()

    def wake(self) -> None:
        self._outdated.value = True
        self._wanted.set()

    def _run(self) -> None:
        while self._wanted.wait():
            self._wanted.clear()
            self._outdated.value = False
            try:
                self._start()
                if job := self._job():
                    self._report("step", "starting")
                    self._pipe.send(job)
                    for event in iter(self._pipe.recv, None):
                        self._report(*event)
            except (EOFError, BrokenPipeError, ConnectionResetError):
                self._process = None
                self._report("error", "the training process ended, perhaps for lack of memory")
            except Exception as error:  # report it, and go on for the next edit
                self._report("error", str(error))
            if not self._wanted.is_set():
                self._report("idle", None)

    def _start(self) -> None:
        if not (self._process and self._process.is_alive()):
            self._pipe, theirs = self._context.Pipe()
            arguments = theirs, self._outdated
            self._process = self._context.Process(target=_work, args=arguments, daemon=True)
            self._process.start()
            theirs.close()


class _Outdated(Exception):
    pass


class _Steps(Progress):
    def __init__(self, pipe: Connection, outdated: Any) -> None:
        self.pipe, self.outdated, self.last, self.ranking = pipe, outdated, "", False

    def count(self, title: str, done: int, total: int) -> None:
        if self.ranking and self.outdated.value:
            raise _Outdated
        self.note("choosing what to label next" if self.ranking else title, shown=True)

    def note(self, text: str, shown: bool = False) -> None:
        if shown and text != self.last:
            self.last = text
            self.pipe.send(("step", text))


def _work(pipe: Connection, outdated: Any) -> None:
    """Run the training process, until the server closes the pipe."""
    from visionstruct.persistence import compiled_cache

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    warnings.simplefilter("ignore")
    steps, model = _Steps(pipe, outdated), None
    compiled_cache.listeners.append(
        lambda: steps.note("compiling code, on this first run only", shown=True)
    )
    with suppress(EOFError, OSError):
        for job in iter(pipe.recv, None):
            try:
                steps.ranking = False
                model = _fitted(job, model, steps) if job.taught else job.model
                if job.taught:
                    pipe.send(("model", model))
                steps.ranking = True
                pipe.send(("order", _order(model, job.unlabelled, steps)))
            except _Outdated:
                pass
            except Exception as error:  # whatever it is, the page must stay usable
                pipe.send(("error", str(error) or type(error).__name__))
            pipe.send(None)


def _fitted(job: Job, model: Any, steps: _Steps) -> Any:
    assert job.taught
    task = TASKS[job.task]
    fresh = task.estimator()(**job.options, warm_start=True, jobs=1, progress=steps)
    if model:
        fresh.go_on_from(model)
    task.commands().train(fresh, job.taught, task.train_flags())
    fresh.progress = None
    return fresh


def _order(model: Any, images: Sequence[ImageSource], steps: _Steps) -> list[tuple[str, bool]]:
    """Rank the images to label. Return each one's name, and whether it is unfamiliar."""
    model.progress = steps
    read = [image for image in model.preprocessed(images)[0] if image]
    order = model.label_order(read) if read else []
    return [(read[n].name, bool(read[n].unfamiliar)) for n in order]
