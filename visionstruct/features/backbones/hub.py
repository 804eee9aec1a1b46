"""The files of a pretrained network, from a folder or the Hugging Face hub."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from visionstruct.errors import ModelError

# Pinned, since a name on the hub may later point to other weights.
_REVISIONS = {
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "facebook/dinov2-base": "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
}


@contextmanager
def explained(failure: str, remedy: str = "") -> Iterator[None]:
    try:
        yield
    except ModelError:
        raise
    except Exception as error:  # the hub, safetensors and each runtime raise their own types
        cause = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise ModelError(f"{failure}: {cause}{remedy}") from None


def revision_of(weights: str) -> str:
    """Return the hub commit for a new model to record, or "" for a folder."""
    return "" if Path(weights).is_dir() else _REVISIONS.get(weights) or _latest_revision(weights)


@cache
def _latest_revision(weights: str) -> str:
    return network_file(weights, "", "config.json").parent.name


def network_file(weights: str, revision: str, name: str) -> Path:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import HFValidationError

    if Path(weights).is_dir():
        if not Path(weights, name).is_file():
            raise ModelError(f"cannot load the network {weights}: the folder has no {name}")
        return Path(weights, name)
    if Path(weights).exists():
        raise ModelError(f"{weights} is a file; give the folder of config.json and the weights")
    failure = f"there is no folder {weights}, and the Hugging Face hub gives no {name} for it"
    remedy = (
        f"\nWithout a network, run `hf download {weights} --revision {revision or 'main'} "
        "--local-dir FOLDER` elsewhere, and give that folder to --weights"
    )
    with explained(failure, remedy):
        try:
            return Path(hf_hub_download(weights, name, revision=revision or None))
        except HFValidationError:  # not a valid hub name, so it was meant as a folder
            raise ModelError(f"there is no folder {weights}") from None
