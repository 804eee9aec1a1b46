"""Reading a network's input normalisation from its own library."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from visionstruct.errors import ModelError
from visionstruct.features.backbones.hub import explained
from visionstruct.features.backbones.networks import Network
from visionstruct.features.backbones.torch_networks import quiet_transformers

_PROBES = "black", "red", "lime", "blue"


class Normalisation(NamedTuple):
    """A network's input scaling: (pixels / 255 - mean) / deviation, in its own channel order."""

    mean: tuple[float, ...]
    deviation: tuple[float, ...]
    bgr: bool = False


# DINOv2's normalisation, keyed by the weights' digest, so that transformers is not needed.
_PUBLISHED = dict.fromkeys(
    ("c323e901ac246eccfbbb9e63feb2c7b8", "f52f057ea87aa48af89d264d29a76208"),
    Normalisation((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
)


def read_normalisation(network: Network) -> Normalisation:
    if known := _PUBLISHED.get(network.digests[0]):
        return known
    if (stated := network.config.get("pretrained_cfg")) is None:
        return _of_processor(network)
    if not (stated.get("mean") and stated.get("std")):
        raise ModelError(f"the pretrained_cfg of {network.name} states no mean and std")
    return Normalisation(tuple(stated["mean"]), tuple(stated["std"]))


def _of_processor(network: Network) -> Normalisation:
    """Measure the image processor's normalisation, by running it on plain colours.

    Processors name their settings differently, and we need our own resizing and more than 8 bits.
    """
    failure = (
        f"the normalisation of {network.name} is unknown; it needs its image processor, which "
        "`AutoImageProcessor.from_pretrained(NAME).save_pretrained(FOLDER)` adds to a folder"
    )
    with explained(failure), quiet_transformers() as transformers:
        processor = transformers.AutoImageProcessor.from_pretrained(
            network.name, revision=network.revision or "main", trust_remote_code=False
        )
        pictures = [Image.new("RGB", (256, 256), colour) for colour in _PROBES]
        given = processor(images=pictures, return_tensors="pt")["pixel_values"].double().numpy()
        _, _, rows, columns = given.shape
    black, *primaries = given[:, :, rows // 2, columns // 2]
    gains = np.array(primaries) - black  # from each of our channels to each of the network's
    for bgr, ordered in ((False, gains), (True, gains[::-1])):
        if np.array_equal(np.abs(ordered) > 1e-4 * np.abs(gains).max(), np.eye(3)):
            gain = np.diag(ordered)
            return Normalisation(_rounded(-black / gain), _rounded(1 / gain), bgr)
    raise ModelError(f"{network.name} takes neither RGB nor BGR pictures")


def _rounded(values: np.ndarray) -> tuple[float, ...]:
    """Round to the digits that float32 keeps."""
    return tuple(float(f"{value:.6g}") for value in values)
