"""A small network that labels pixels from the maps of timm's frozen ResNet-18, on one core.

It suits many classes and few images, which are too few to fine-tune on. It reads a pickled job,
writes its answers beside it, and prints its CPU seconds to predict.
"""

import math
import pickle
import sys
import time
from pathlib import Path

import numpy as np
import timm
import torch
from torch import Tensor, nn
from torch.nn import functional as F

SIDE = 384  # pixels along an image's longer side
ROWS, BATCH, HIDDEN, RATE = 200_000, 256, 256, 2e-3


def columns(pixels: np.ndarray) -> Tensor:
    """Join the last three maps, and the last one's mean, at a stride of 8."""
    image = ((torch.tensor(pixels[None]) / 255 - 0.45) / 0.225).permute(0, 3, 1, 2)
    image = F.interpolate(image, scale_factor=SIDE / max(pixels.shape), mode="bilinear")
    maps = trunk(image)
    maps.append(maps[-1].mean((2, 3), keepdim=True))
    return torch.cat([F.interpolate(one, maps[0].shape[2:], mode="bilinear") for one in maps], 1)[0]


def sample(pixels: np.ndarray, mask: np.ndarray) -> tuple[Tensor, Tensor]:
    found = columns(pixels)
    labels = F.interpolate(
        torch.tensor(mask)[None, None].float(), found.shape[1:], mode="nearest-exact"
    )
    y, x = random.permutation(np.argwhere(labels[0, 0].numpy() >= 0))[
        : ROWS // len(job["images"])
    ].T
    return found[:, y, x].T, labels[0, 0, y, x].long()


def predict(pixels: np.ndarray) -> np.ndarray:
    logits = head((columns(pixels).permute(1, 2, 0) - mean) / deviation).permute(2, 0, 1)
    return (
        F.interpolate(logits[None], pixels.shape[:2], mode="bilinear")[0].argmax(0).byte().numpy()
    )


torch.manual_seed(0)
torch.set_num_threads(1)
path, random = Path(sys.argv[1]), np.random.default_rng(0)
job = pickle.loads(path.read_bytes())
trunk = timm.create_model(
    "resnet18.a1_in1k", pretrained=True, features_only=True, out_indices=(2, 3, 4)
)
trunk = trunk.eval().requires_grad_(False).to(memory_format=torch.channels_last)
started = time.process_time()
rows, labels = map(torch.cat, zip(*map(sample, job["images"], job["truths"]), strict=True))
mean, deviation = rows.mean(0), rows.std(0) + 0.01
rows.sub_(mean).div_(deviation)
head = nn.Sequential(
    nn.Dropout(0.3), nn.Linear(len(mean), HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, job["classes"])
)
optimiser = torch.optim.AdamW(head.parameters(), weight_decay=0.3, fused=True)
weights = torch.bincount(labels, minlength=job["classes"]).clamp(min=1) ** -0.5  # for a mean IoU
left, started = max(job["seconds"] - (time.process_time() - started), 5), time.process_time()
while (done := (time.process_time() - started) / left) < 1:
    optimiser.param_groups[0]["lr"] = RATE * (1 + math.cos(math.pi * done)) / 2
    some = random.integers(len(rows), size=BATCH)
    optimiser.zero_grad()
    F.cross_entropy(head(rows[some]), labels[some], weights).backward()
    optimiser.step()
head.eval()
torch.set_grad_enabled(False)
started = time.process_time()
path.with_name("answers").write_bytes(pickle.dumps(list(map(predict, job["test"]))))
print(time.process_time() - started)
