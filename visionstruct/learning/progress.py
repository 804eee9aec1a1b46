"""How long work reports on itself."""

from visionstruct.summary import Certificate


class Progress:
    """Ignores everything; subclass it to watch."""

    interrupted = False  # set it, and training ends after the current pass with its best model

    def count(self, title: str, done: int, total: int) -> None:
        """`done` of `total` images are through the step `title`."""

    def bounds(self, title: str, certificate: Certificate) -> None:
        """A solver has finished a pass."""

    def note(self, text: str) -> None:
        """Something that was decided or estimated."""
