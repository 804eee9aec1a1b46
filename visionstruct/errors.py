"""The errors that a user can put right. Each message names the cause."""


class VisionStructError(ValueError):
    """Base of every error below."""


class DataError(VisionStructError):
    """Images, labels, features or predictions that cannot be used."""


class NothingLearned(DataError):
    """A fit whose model is no better than a constant prediction."""


class ModelError(VisionStructError):
    """A model file or checkpoint that cannot be used."""


class OptionError(VisionStructError):
    """A setting out of range, or settings that do not go together."""


class ProblemError(VisionStructError):
    """A structured problem that breaks the protocol."""


class WorkerLost(VisionStructError):
    """A worker process or a cluster that went away in the middle of the work."""
