"""One run of fitting or prediction: its workers, its progress and its feature cache."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from visionstruct.datasets.images import ImageSource
from visionstruct.features.backbones import Backbone, Dinov2, OwnExtractor, uses_gpu
from visionstruct.features.cache import Extractor, Stored, cache_cap, fit_once, trim_cache
from visionstruct.features.sampling import Sampler
from visionstruct.features.views import View
from visionstruct.learning.progress import Progress
from visionstruct.persistence.archive import fingerprint
from visionstruct.ssvm.workers import Workers, open_workers, single_threaded

FEW_IMAGES = 32  # fewer than this take less time than starting the workers


@dataclass
class Session:
    workers: Workers
    progress: Progress
    backbone: Backbone | None

    def map(
        self,
        title: str,
        function: Callable[[Any], Any],
        items: Sequence[Any],
        *,
        here: bool = False,
    ) -> list[Any]:
        """`here` is for a function that is too large to send to the workers."""
        results = []
        for result in (Workers() if here else self.workers).map(function, items):
            results.append(result)
            self.progress.count(title, len(results), len(items))
        return results

    def views(self, images: Sequence[ImageSource], mirror: bool = False) -> list[View]:
        """Each image's views, next to each other."""
        sent = [image.portable() if self.workers.remote else image for image in images]
        views = [
            View(image, mirrored) for image in sent for mirrored in (False, True)[: 1 + mirror]
        ]
        if isinstance(self.backbone, Dinov2) and not self.workers.remote:
            # One process owns the GPU; the others then find the tokens in the cache.
            run = partial(_discard, self.backbone.tokens)
            self.map("running DINOv2", run, views, here=uses_gpu(self.backbone))
        return views

    def sampler(self, items: Sequence[Any], seed: int) -> Sampler:
        return Sampler(items, partial(self.map, "fitting the features"), seed)

    def fit_features(
        self, fit: Callable[..., Any], settings: tuple[Any, ...], items: Sequence[Any], seed: int
    ) -> Any:
        """`fit(backbone, *settings, sampler)`. An item is a view, or (view, labels)."""
        keys = [item.key if isinstance(item, View) else (item[0].key, item[1]) for item in items]
        recipe = (fit.__name__, self.backbone, settings, keys, seed)
        return fit_once(recipe, lambda: fit(self.backbone, *settings, self.sampler(items, seed)))

    def store(self, extractor: Extractor, views: Sequence[View]) -> list[Stored]:
        """On a cluster, each worker makes the features of its own shards, on first use."""
        key = fingerprint(extractor)
        stored = [Stored(extractor, key, view) for view in views]
        if not self.workers.remote:
            self.map("extracting features", partial(_discard, np.asarray), stored)
        return stored


@contextmanager
def open_session(
    images: int, backbone: Backbone | None, jobs: int, scheduler: Any, progress: Progress | None
) -> Iterator[Session]:
    cap = cache_cap()
    # A user's extractor may hold a whole network, or something that cannot be pickled.
    alone = isinstance(backbone, OwnExtractor) or (jobs == -1 and images < FEW_IMAGES)
    try:
        with open_workers(1 if alone else jobs, scheduler) as workers, single_threaded():
            yield Session(workers, progress or Progress(), backbone)
    finally:
        trim_cache(cap)


def _discard(function: Callable[[Any], Any], item: Any) -> None:
    function(item)
