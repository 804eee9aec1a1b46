"""A U-Net on the first stages of timm's ResNet-18, for thin structures or dots, on one core.

Its trunk ends at a stride of 8 and its crops are small, so it takes many steps in a short time.
From dots it regresses Gaussian blobs, and counts their peaks. It reads a pickled job, writes its
answers beside it, and prints its CPU seconds to predict.
"""

import math
import pickle
import sys
import time
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F

CROP, BATCH, RATES = 64, 12, (1e-3, 5e-3)  # of the trunk, and of the decoder
NEAR_FIGURE = 0.6  # the share of the crops that are drawn around a pixel of the figure
SHRINK, SIGMA = 2, 2.5  # for dots: pixels to one of the network's, and a blob's width in those


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.trunk = timm.create_model(
            "resnet18.a1_in1k", pretrained=True, features_only=True, out_indices=(0, 1, 2)
        )
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Conv2d(a, b, 3, padding=1), nn.BatchNorm2d(b), nn.ReLU())
            for a, b in [(128 + 64, 32), (32 + 64, 16), (16 + 3, 8)]
        )
        self.blocks.append(nn.Conv2d(8, 1, 1))

    def forward(self, pixels: Tensor) -> Tensor:
        """From (images, rows, columns, 3) bytes to the figure's log odds."""
        images = ((pixels / 255 - 0.45) / 0.225).permute(0, 3, 1, 2)
        x, *skips = self.trunk(images)[::-1]
        for block, skip in zip(self.blocks, [*skips, images], strict=False):
            x = block(torch.cat([F.interpolate(x, skip.shape[2:]), skip], 1))
        return self.blocks[-1](x)[:, 0]


def crop() -> np.ndarray:
    """Three channels and the mask, flipped and turned at random."""
    n = random.integers(len(pictures))
    room = np.subtract(pictures[n].shape[:2], CROP)
    y, x = random.integers(room + 1)
    if len(figures[n]) and random.random() < NEAR_FIGURE:
        y, x = (random.choice(figures[n]) - random.integers(CROP, size=2)).clip(0, room)
    part = np.rot90(pictures[n][y : y + CROP, x : x + CROP], random.integers(4))
    return part[:: random.choice([-1, 1])]


def shrunk(pixels: np.ndarray) -> np.ndarray:
    return np.array(Image.fromarray(pixels).reduce(SHRINK if dots else 1))


def target(pixels: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The mask or the blobs, as bytes."""
    if not dots:
        return np.uint8(255) * (truth > 0)
    y, x = np.indices(pixels.shape[:2])[..., None] + 0.5
    squares = (x - truth[:, 0] / SHRINK) ** 2 + (y - truth[:, 1] / SHRINK) ** 2
    return (255 * np.exp(-squares.min(2, initial=np.inf) / (2 * SIGMA**2))).astype(np.uint8)


def peaks(pixels: np.ndarray) -> np.ndarray:
    """The heights of the map's local maxima."""
    odds = network(torch.tensor(pixels)[None])
    return odds[odds == F.max_pool2d(odds, 7, 1, 3)].numpy()


torch.manual_seed(0)
torch.set_num_threads(1)
path, random = Path(sys.argv[1]), np.random.default_rng(0)
job = pickle.loads(path.read_bytes())
dots = job["task"] == "localize"
images = list(map(shrunk, job["images"]))
pictures = [np.dstack([a, target(a, b)]) for a, b in zip(images, job["truths"], strict=True)]
figures = [np.argwhere(one[..., 3] > 127) for one in pictures]
network = Network().to(memory_format=torch.channels_last)
groups = [{"params": part.parameters()} for part in (network.trunk, network.blocks)]
optimiser, started = torch.optim.AdamW(groups, fused=True), time.process_time()
while (done := (time.process_time() - started) / job["seconds"]) < 1:
    for group, rate in zip(optimiser.param_groups, RATES, strict=True):
        group["lr"] = rate * (1 + math.cos(math.pi * done)) / 2
    batch = torch.from_numpy(np.array([crop() for _ in range(BATCH)]))
    odds, true = network(batch[..., :3]), batch[..., 3] / 255
    dice = 2 * (odds.sigmoid() * true).sum() / (odds.sigmoid().sum() + true.sum() + 1)
    optimiser.zero_grad()
    (F.binary_cross_entropy_with_logits(odds, true) + (0 if dots else 1 - dice)).backward()
    optimiser.step()
network.eval()
torch.set_grad_enabled(False)
if dots:  # the threshold keeps as many peaks as the training images have dots
    lowest = np.sort(np.concatenate(list(map(peaks, images))))[-sum(map(len, job["truths"]))]
started = time.process_time()
answers = [
    int(np.sum(peaks(one) >= lowest))
    if dots
    else (network(torch.tensor(one)[None])[0] > 0).byte().numpy()
    for one in map(shrunk, job["test"])
]
path.with_name("answers").write_bytes(pickle.dumps(answers))
print(time.process_time() - started)
