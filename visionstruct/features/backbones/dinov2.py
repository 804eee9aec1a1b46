"""DINOv2 (Oquab et al. 2023) as an ONNX graph over its published weights, so it needs no torch."""

import warnings
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

from visionstruct.features.backbones.runner import Outputs, Runner

_CUDA, _DIRECTML = "CUDAExecutionProvider", "DmlExecutionProvider"
_PROVIDERS = _CUDA, _DIRECTML, "CPUExecutionProvider"
_FUSED = "com.microsoft"  # ONNX Runtime's own operators, which are quicker than their parts
_IR_VERSION, _OPSET = 8, 17


def dinov2_runner(config: Mapping[str, Any], file: Path) -> Runner:
    # A checkpoint for classification has a prefix, and a head that is not needed.
    weights = {
        name.removeprefix("dinov2."): values.astype(np.float32, copy=False)
        for name, values in load_file(file).items()
        if not name.startswith("classifier.")
    }
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # parallel by image, so that cores cannot change a result
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False  # pictures differ in size
    providers = [name for name in _PROVIDERS if name in onnxruntime.get_available_providers()]
    if providers[0] == _CUDA and hasattr(onnxruntime, "preload_dlls"):
        onnxruntime.preload_dlls()  # otherwise it does not find the CUDA that pip installed
    session = onnxruntime.InferenceSession(_Graph(config, weights).serialized(), options, providers)
    if (used := session.get_providers()[0]) != providers[0]:
        warnings.warn(
            f"ONNX Runtime could not start its {providers[0]}, so DINOv2 runs on its {used}; "
            "check the GPU's driver and libraries",
            stacklevel=2,
        )
    turn = Lock() if used == _DIRECTML else nullcontext()  # DirectML takes one thread at a time
    patch = config["patch_size"]

    def run(pixels: np.ndarray) -> Outputs:
        batch = np.ascontiguousarray(pixels.transpose(2, 0, 1)[None])
        with turn:
            tokens = session.run(None, {"pixels": batch})[0][0]
        return tokens[0], [tokens[1:].reshape(len(pixels) // patch, -1, tokens.shape[1])]

    return Runner(run, patch, weights)


class _Graph:
    def __init__(self, config: Mapping[str, Any], weights: Mapping[str, np.ndarray]) -> None:
        self.config, self.weights = config, weights
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def serialized(self) -> bytes:
        tokens = self._embedded("pixels")
        for number in range(self.config["num_hidden_layers"]):
            tokens = self._block(tokens, f"encoder.layer.{number}")
        output = self._norm(tokens, "layernorm")
        ends = (
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)]
            for name, shape in (("pixels", [1, 3, "height", "width"]), (output, None))
        )
        graph = helper.make_graph(self.nodes, "dinov2", next(ends), next(ends), self.constants)
        opsets = [helper.make_opsetid("", _OPSET), helper.make_opsetid(_FUSED, 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
        return model.SerializeToString()

    def _node(self, operator: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        names = [one if isinstance(one, str) else self._constant(one) for one in inputs]
        output = f"node{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def _constant(self, values: np.ndarray) -> str:
        self.constants.append(numpy_helper.from_array(values, f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def _embedded(self, pixels: str) -> str:
        node, weights = self._node, self.weights
        kernel, bias = self._layer("embeddings.patch_embeddings.projection")
        patches = node("Conv", pixels, kernel, bias, strides=kernel.shape[2:])
        places = weights["embeddings.position_embeddings"]
        side = round((places.shape[1] - 1) ** 0.5)
        grid = places[0, 1:].T.reshape(1, -1, side, side)
        resized = node("Resize", grid, "", "", node("Shape", patches), mode="cubic")
        flat = node(
            "Reshape", node("Add", patches, resized), np.array([1, len(bias), -1], np.int64)
        )
        first = weights["embeddings.cls_token"] + places[:, :1]
        return node("Concat", first, node("Transpose", flat, perm=(0, 2, 1)), axis=1)

    def _block(self, tokens: str, name: str) -> str:
        node, normed = self._node, self._norm(tokens, f"{name}.norm1")
        parts = ("query", "key", "value")
        mixed = node(
            "MultiHeadAttention",
            *(self._linear(normed, f"{name}.attention.attention.{part}") for part in parts),
            num_heads=self.config["num_attention_heads"],
            domain=_FUSED,
        )
        mixed = self._linear(mixed, f"{name}.attention.output.dense", f"{name}.layer_scale1")
        tokens = node("Add", tokens, mixed)
        hidden = self._linear(self._norm(tokens, f"{name}.norm2"), f"{name}.mlp.fc1")
        hidden = node("Gelu", hidden, domain=_FUSED)
        return node("Add", tokens, self._linear(hidden, f"{name}.mlp.fc2", f"{name}.layer_scale2"))

    def _linear(self, values: str, name: str, scale: str | None = None) -> str:
        matrix, bias = self._layer(name)
        gain = self.weights[f"{scale}.lambda1"] if scale else np.float32(1)
        return self._node("Add", self._node("MatMul", values, matrix.T * gain), bias * gain)

    def _norm(self, values: str, name: str) -> str:
        epsilon = self.config["layer_norm_eps"]
        return self._node("LayerNormalization", values, *self._layer(name), epsilon=epsilon)

    def _layer(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        return self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
