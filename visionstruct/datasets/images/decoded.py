"""Keeping decoded images in memory: the last one always, and more while a model is trained."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
from PIL import Image

_Decoded = TypeVar("_Decoded", np.ndarray, Image.Image)


class _Shelf(dict[Hashable, Any]):
    """Training reads the images in cycles, so it keeps the first that fit and evicts none."""

    def __init__(self, room: int) -> None:
        self.room = room


_last: dict[Hashable, Any] = {}  # for that file's next window
_shelves: list[_Shelf] = []


@contextmanager
def keeping_decoded(room: int) -> Iterator[None]:
    """Meanwhile, keep up to `room` bytes of decoded images."""
    _shelves.append(_Shelf(room))
    try:
        yield
    finally:
        _shelves.pop()


def decoded_once(key: Hashable, decode: Callable[[], _Decoded]) -> _Decoded:
    """The kept image of that key, or else `decode()`. Callers must not change it."""

    def fresh() -> _Decoded:
        if (image := _last.get(key)) is None:
            _last.clear()  # first, so that two large images are never held at once
            _last[key] = image = decode()
        return image

    return kept_in_training(key, fresh)


def kept_in_training(key: Hashable, make: Callable[[], _Decoded]) -> _Decoded:
    """Return `make()`. Within `keeping_decoded` the result is cached by key, if there is room."""
    for shelf in _shelves[:1]:
        if key in shelf:
            return shelf[key]
        if (size := _bytes_of(image := make())) <= shelf.room:
            shelf[key], shelf.room = image, shelf.room - size
        return image
    return make()


def _bytes_of(image: np.ndarray | Image.Image) -> int:
    if isinstance(image, np.ndarray):
        return image.nbytes
    return image.width * image.height * (1 if image.mode == "L" else 4)
