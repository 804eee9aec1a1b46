"""Describing an image's channels apart, so that noise or clutter in one cannot hide another."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from visionstruct.features.sampling import Sampler
from visionstruct.features.views import View
from visionstruct.persistence.archive import storable

MOST_GROUPS = 8  # the most channel groups; each costs as much time as a grey image


@storable("on-channels/1")
@dataclass(frozen=True, eq=False)
class OnChannels:
    """An extractor that sees only some of the channels."""

    extractor: Callable[..., np.ndarray]
    places: tuple[int, ...]

    def __call__(self, view: View, *arguments: int) -> np.ndarray:
        return self.extractor(view.only(self.places), *arguments)


def channel_groups(sampler: Sampler[View]) -> dict[tuple[int, ...], Sampler[View]]:
    """Return a sampler for each group of channels, or none for photographs or a single channel."""
    intensities = sampler.items[0].image.intensities
    count = len(intensities.picks) if intensities else 1
    groups = np.array_split(np.arange(count), min(count, MOST_GROUPS)) if count > 1 else []
    return {
        places: replace(sampler, items=[view.only(places) for view in sampler.items])
        for places in (tuple(group.tolist()) for group in groups)
    }
