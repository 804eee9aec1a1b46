"""Choosing which suspected label errors to report."""

from collections.abc import Iterable

from visionstruct.summary import Doubt

MOST_DOUBTS = 24  # about as many as a user will check


def strongest(doubts: Iterable[Doubt]) -> tuple[Doubt, ...]:
    """Keep the strongest suspected label errors, one for each image at most."""
    by_image = {doubt.digest: doubt for doubt in sorted(doubts, key=lambda one: one.strength)}
    return tuple(sorted(by_image.values(), key=lambda one: -one.strength)[:MOST_DOUBTS])
