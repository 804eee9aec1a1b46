"""Loading a pretrained image network: DINOv2 for ONNX Runtime, and any other for torch."""

import hashlib
import json
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from visionstruct.errors import ModelError
from visionstruct.features.backbones.hub import explained, network_file, revision_of
from visionstruct.features.backbones.runner import Outputs, Runner
from visionstruct.features.backbones.torch_networks import torch_runner

_PUBLISHED_DINOV2 = {
    "model_type": "dinov2",
    "use_swiglu_ffn": False,  # the giant one has it, and is too large for an ONNX graph
    "hidden_act": "gelu",
    "qkv_bias": True,
}


class Network(NamedTuple):
    runner: Runner
    digests: tuple[str, str]  # hashes of the weights; new models store the first
    config: dict[str, Any]
    revision: str  # the hub's commit; empty for a folder
    name: str

    def outputs(self, pixels: np.ndarray) -> Outputs:
        with explained(f"{self.name} fails on a picture of {pixels.shape[1]}×{pixels.shape[0]}"):
            return self.runner.run(pixels)

    def checked(self, digest: str) -> "Network":
        if digest not in self.digests:
            raise ModelError(f"{self.name} holds other weights than the model was trained with")
        return self


def load_network(weights: str, revision: str = "") -> Network:
    """Load a network from a folder, or by its name on the hub."""
    return _loaded(weights, "" if Path(weights).is_dir() else revision or revision_of(weights))


@lru_cache(maxsize=1)
def _loaded(weights: str, revision: str) -> Network:
    with explained(f"cannot load the network {weights}"):
        config = json.loads(network_file(weights, revision, "config.json").read_bytes())
        if _PUBLISHED_DINOV2.items() <= config.items():
            from visionstruct.features.backbones.dinov2 import dinov2_runner

            runner = dinov2_runner(config, network_file(weights, revision, "model.safetensors"))
        else:
            runner = torch_runner(weights, revision, config)
    return Network(runner._replace(weights={}), _digests(runner.weights), config, revision, weights)


def _digests(parameters: Mapping[str, np.ndarray]) -> tuple[str, str]:
    """Hash a network's weights.

    Some versions of transformers hold SwiGLU's input layer whole, and others in two halves. A model
    may have been stored under either, so there is a digest of each.
    """
    whole, halves = list[bytes](), list[bytes]()
    for name, values in parameters.items():
        if ".up_proj." in name and name.replace(".up_", ".gate_") in parameters:
            continue
        paired = ".gate_proj." in name and name.replace(".gate_", ".up_") in parameters
        if paired:
            values = np.concatenate([values, parameters[name.replace(".gate_", ".up_")]])
        whole.append(_hash(values))
        halves += (
            map(_hash, np.split(values, 2)) if paired or ".weights_in." in name else whole[-1:]
        )
    # Sorted by value, since a library may rename or reorder the parameters.
    first, second = (hashlib.sha256(b"".join(sorted(parts))) for parts in (whole, halves))
    return first.hexdigest()[:32], second.hexdigest()[:32]


def _hash(values: np.ndarray) -> bytes:
    return hashlib.sha256(values.tobytes()).digest()
