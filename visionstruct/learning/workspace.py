"""What a fit or a prediction works with: its workers, its progress and the feature cache."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from visionstruct.datasets.images.source import ImageSource
from visionstruct.features.backbones.backbone import Backbone
from visionstruct.features.cache import (
    Stored,
    cache_cap,
    cache_folder,
    cache_key,
    fit_once,
    trim_cache,
)
from visionstruct.features.descriptors import FisherVectors
from visionstruct.features.sampling import Sampler
from visionstruct.features.views import Extractor, View
from visionstruct.learning.progress import Progress
from visionstruct.ssvm.worker_choice import open_workers
from visionstruct.ssvm.workers import Threads, Workers, job_count, single_threaded
from visionstruct.summary import Decision

FEW_IMAGES = 32  # with fewer images, starting the workers costs more than it saves
REUSED_BYTES = 33_000_000  # just under glibc's largest adaptive mmap threshold
LARGE_PIXELS = 25_000_000  # larger images are decoded one at a time, to bound the memory

_Item = TypeVar("_Item")
_Viewed = TypeVar("_Viewed", View, tuple[View, np.ndarray])
_Result = TypeVar("_Result")


@dataclass
class Workspace:
    workers: Workers
    progress: Progress
    backbone: Backbone | None
    cores: int = 1  # the local cores that threads may use
    cache_failed: bool = False
    plan: dict[str, Decision] = field(default_factory=dict)  # by subject

    def decide(self, subject: str, choice: object, reason: str, option: str) -> None:
        """Add a choice that was made from the data to the plan, and announce it."""
        self.plan[subject] = Decision(subject, str(choice), reason, option)
        self.progress.note(str(self.plan[subject]))

    def map(
        self,
        title: str,
        function: Callable[[_Item], _Result],
        items: Sequence[_Item],
        *,
        here: bool = False,
    ) -> list[_Result]:
        """Map on the workers, with progress. `here` keeps a large function in this process."""
        return self._run(Workers() if here else self.workers, title, function, items)

    def threaded(
        self, title: str, function: Callable[[_Item], _Result], items: Sequence[_Item]
    ) -> list[_Result]:
        """Map on threads, with progress. The function must release the GIL."""
        return self._run(Threads(self.cores), title, function, items)

    def on_images(
        self, title: str, function: Callable[[ImageSource], _Result], images: Sequence[ImageSource]
    ) -> list[_Result]:
        """Map a function that mostly decodes. Large images go singly, to bound the memory."""
        large = any(math.prod(image.size) > LARGE_PIXELS for image in images)
        return self._run(Threads(1 if large else self.cores), title, function, images)

    def _run(
        self,
        workers: Workers,
        title: str,
        function: Callable[[_Item], _Result],
        items: Sequence[_Item],
    ) -> list[_Result]:
        results = []
        for result in workers.map(function, items):
            results.append(result)
            self.progress.count(title, len(results), len(items))
        return results

    def view(self, image: ImageSource) -> View:
        """Return a view of the whole image, in a form that these workers can read."""
        return View(image.portable() if self.workers.remote else image)

    def prepared(self, views: Sequence[View]) -> list[View]:
        """Run the backbone on the views, which caches its features, and return them."""
        if self.backbone and not self.workers.remote:
            self.backbone.prepare(views, self.threaded)
        return list(views)

    def sampler(self, items: Sequence[_Item], seed: int) -> Sampler[_Item]:
        return Sampler(items, partial(self.map, "fitting the features"), seed)

    def fit_features(
        self,
        fit: Callable[..., _Result],
        settings: tuple[object, ...],
        items: Sequence[_Viewed],
        seed: int,
    ) -> _Result:
        """Call `fit(backbone, *settings, sampler)`, with caching.

        An item is a view, or (view, labels).
        """
        keys = [item.key if isinstance(item, View) else (item[0].key, item[1]) for item in items]
        recipe = (fit.__module__, fit.__qualname__, self.backbone, settings, keys, seed)
        return fit_once(recipe, lambda: fit(self.backbone, *settings, self.sampler(items, seed)))

    def store(self, extractor: Extractor, views: Sequence[View]) -> list[Stored[View]]:
        key = cache_key(extractor)
        return self.made([Stored(extractor, key, view) for view in views])

    def vectors(self, extractor: Extractor, views: Sequence[View]) -> Iterator[np.ndarray]:
        """Yield each view's descriptor. A mirrored Fisher vector is permuted, and not extracted."""
        reflection = extractor.reflection if isinstance(extractor, FisherVectors) else None
        sources = [replace(view, mirrored=False) if reflection else view for view in views]
        distinct = list(dict.fromkeys(sources))
        stored: Iterable[ArrayLike] = self.store(extractor, distinct)
        stored = self.workers.map(np.array, list(stored)) if self.workers.remote else stored
        found = dict(zip(distinct, stored, strict=True))
        for view, source in zip(views, sources, strict=True):
            vector = np.asarray(found[source])
            yield vector[reflection[0]] * reflection[1] if reflection and view.mirrored else vector

    def made(self, stored: list[Stored[View]]) -> list[Stored[View]]:
        """Extract the features now. On a cluster, each worker extracts its own on first use."""
        if not self.workers.remote:
            self.map("extracting features", _make, stored)
            if not self.cache_failed and not all(features.is_cached for features in stored):
                self.cache_failed = True
                self.progress.note(
                    f"features cannot be cached in {cache_folder()}, so training is several times "
                    "slower; VISIONSTRUCT_CACHE names another folder"
                )
        return stored


@contextmanager
def open_workspace(
    images: int,
    backbone: Backbone | None,
    jobs: int,
    scheduler: object,
    progress: Progress | None,
    *,
    caches: bool = True,
) -> Iterator[Workspace]:
    """Open the workers. With `caches`, trim the cache at the end, which is slow."""
    cap = cache_cap()
    # Freeing one large block makes glibc reuse blocks up to that size. Fresh pages cost a tenth of
    # a fit's time.
    np.empty(REUSED_BYTES, np.uint8)
    alone = (backbone and not backbone.sendable) or (jobs == -1 and images < FEW_IMAGES)
    try:
        with open_workers(1 if alone else jobs, scheduler) as workers, single_threaded():
            yield Workspace(workers, progress or Progress(), backbone, job_count(jobs))
    finally:
        if caches:
            trim_cache(cap)


def _make(features: Stored[View]) -> None:
    np.asarray(features)
