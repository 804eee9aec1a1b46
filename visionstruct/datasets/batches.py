"""Taking items in batches."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

_Item = TypeVar("_Item")


def in_batches(items: Iterable[_Item], size: int = 16) -> Iterator[list[_Item]]:
    """Yield the items in lists of `size`.

    If making an item fails or is interrupted, those made before it still come out.
    """
    batch, source = [], iter(items)
    while True:
        try:
            batch.append(next(source))
        except BaseException as stop:
            if batch:
                yield batch
            if isinstance(stop, StopIteration):
                return
            raise
        if len(batch) == size:
            yield batch
            batch = []
