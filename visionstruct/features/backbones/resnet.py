"""The plain ResNets of timm, which need no timm."""

import re
from collections.abc import Mapping
from typing import Any

PLAIN_RESNET = re.compile(r"resnet(18|34|50|101|152)")


def run_resnet(state: Mapping[str, Any], batch: Any) -> tuple[None, list[Any]]:
    """He et al. 2016, from timm's weights. timm itself would bring in torchvision."""
    from torch.nn import functional

    def convolved(values: Any, kernel: str, norm: str, stride: int) -> Any:
        weights = state[f"{kernel}.weight"]
        values = functional.conv2d(values, weights, None, stride, weights.shape[-1] // 2)
        parts = (
            state[f"{norm}.{part}"] for part in ("running_mean", "running_var", "weight", "bias")
        )
        return functional.batch_norm(values, *parts)

    values, maps = functional.max_pool2d(convolved(batch, "conv1", "bn1", 2).relu(), 3, 2, 1), []
    for stage in range(1, 5):
        count = sum(
            re.fullmatch(rf"layer{stage}\.\d+\.conv1\.weight", k) is not None for k in state
        )
        for number in range(count):
            block, stride = f"layer{stage}.{number}", 2 if stage > 1 and number == 0 else 1
            depth, inner = 3 if f"{block}.conv3.weight" in state else 2, values
            for n in range(1, depth + 1):
                inner = inner.relu() if n > 1 else inner
                inner = convolved(
                    inner, f"{block}.conv{n}", f"{block}.bn{n}", stride if n == depth - 1 else 1
                )
            if f"{block}.downsample.0.weight" in state:
                values = convolved(values, f"{block}.downsample.0", f"{block}.downsample.1", stride)
            values = (inner + values).relu()
        maps.append(values[0])
    return None, maps
