"""The public home of `Progress`."""

from visionstruct.learning.progress import Progress

__all__ = ["Progress"]
