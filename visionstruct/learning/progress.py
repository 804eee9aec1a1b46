"""The interface through which long work reports its progress."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:  # it loads NumPy, which `--help` can do without
    from visionstruct.summary import Certificate


class Progress:
    """Watches a fit or a prediction. This one ignores everything; override what you want to see.

    Attributes
    ----------
    interrupted : bool
        Set it, and training ends after the current pass with its best model.

    Examples
    --------
    >>> from visionstruct.tasks.progress import Progress
    >>> class FivePasses(Progress):
    ...     def bounds(self, title, certificate):
    ...         self.interrupted = certificate.passes >= 5
    >>> FivePasses().interrupted
    False
    """

    interrupted = False

    def count(self, title: str, done: int, total: int) -> None:
        """Called when `done` of `total` images are through the step `title`."""

    def bounds(self, title: str, certificate: "Certificate") -> None:
        """Called when a solver has finished a pass."""

    def note(self, text: str) -> None:
        """Called with a message about something that was decided or estimated."""
