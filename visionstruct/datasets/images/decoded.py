"""Cache decoded images in memory: always the last one, and more during training."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
from PIL import Image

_Decoded = TypeVar("_Decoded", np.ndarray, Image.Image)


class _Cache(dict[Hashable, Any]):
    """A cache that keeps the first images that fit, and evicts none.

    Training reads the images in cycles, so evicting the oldest would never give a hit.
    """

    def __init__(self, room: int) -> None:
        self.room = room


_last: dict[Hashable, Any] = {}  # the last image, for its next window
_caches: list[_Cache] = []


@contextmanager
def keeping_decoded(room: int) -> Iterator[None]:
    """Keep up to `room` bytes of decoded images for the duration of the block."""
    _caches.append(_Cache(room))
    try:
        yield
    finally:
        _caches.pop()


def decoded_once(key: Hashable, decode: Callable[[], _Decoded]) -> _Decoded:
    """Return the cached image of that key, or else `decode()`. Callers must not change it."""

    def fresh() -> _Decoded:
        if (image := _last.get(key)) is None:
            _last.clear()  # first, so that two large images are never held at once
            _last[key] = image = decode()
        return image

    return kept_in_training(key, fresh)


def kept_in_training(key: Hashable, make: Callable[[], _Decoded]) -> _Decoded:
    """Return `make()`. Within `keeping_decoded` the result is cached by key, if there is room."""
    for cache in _caches[:1]:
        if key in cache:
            return cache[key]
        if (size := _bytes_of(image := make())) <= cache.room:
            cache[key], cache.room = image, cache.room - size
        return image
    return make()


def _bytes_of(image: np.ndarray | Image.Image) -> int:
    if isinstance(image, np.ndarray):
        return image.nbytes
    return image.width * image.height * (1 if image.mode == "L" else 4)
