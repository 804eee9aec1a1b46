"""A U-Net or a CenterNet on timm's ResNet-18, fine-tuned on one core for a number of CPU seconds.

It reads a pickled job, writes its answers beside it, and prints its CPU seconds to predict.
"""

import math
import pickle
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F

CROP, BATCH, RATE = 128, 4, 1e-3
STRIDE = 4  # of the CenterNet's maps
MEAN, DEVIATION = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
random = np.random.default_rng(0)


class Network(nn.Module):
    """The encoder, and a decoder that joins its maps up to the one numbered `finest`."""

    def __init__(self, outputs: int, finest: int) -> None:
        super().__init__()
        self.encoder = timm.create_model("resnet18.a1_in1k", pretrained=True, features_only=True)
        skips = self.encoder.feature_info.channels()[finest:][::-1]
        widths = [skips[0], 128, 64, 48, 32][: len(skips)]
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Conv2d(a + skip, b, 3, padding=1), nn.BatchNorm2d(b), nn.ReLU())
            for a, skip, b in zip(widths, skips[1:], widths[1:], strict=False)
        )
        self.head = nn.Conv2d(widths[-1], outputs, 3, padding=1)

    def forward(self, images: Tensor) -> Tensor:
        x, *skips = self.encoder(images.contiguous(memory_format=torch.channels_last))[::-1]
        for block, skip in zip(self.blocks, skips, strict=False):
            x = block(torch.cat([F.interpolate(x, skip.shape[2:]), skip], 1))
        return self.head(x)


def train(network: Network, loss: Callable[[], Tensor], seconds: float) -> None:
    optimiser = torch.optim.AdamW(network.parameters(), fused=True)
    started = time.process_time()
    while (done := (time.process_time() - started) / seconds) < 1:
        rate = RATE * min(done / 0.05 + 0.1, 1) * (1 + math.cos(math.pi * done)) / 2
        optimiser.param_groups[0]["lr"] = rate
        optimiser.zero_grad()
        loss().backward()
        optimiser.step()
    network.eval()
    torch.set_grad_enabled(False)


def resized(pixels: np.ndarray, resample: int = Image.Resampling.BILINEAR) -> np.ndarray:
    scale = job["scale"] if job["scale"] < 10 else job["scale"] / max(pixels.shape[:2])
    size = [round(scale * side) for side in pixels.shape[1::-1]]
    return np.asarray(Image.fromarray(pixels).resize(size, resample))


def tensor(pixels: np.ndarray) -> Tensor:
    return (torch.tensor(pixels).permute(2, 0, 1) / 255 - MEAN) / DEVIATION


def crop(array: np.ndarray, corner: np.ndarray, flip: bool, fill: int) -> np.ndarray:
    part = array[corner[1] :, corner[0] :][:CROP, :CROP]
    growth = [(0, CROP - side) for side in part.shape[:2]] + [(0, 0)] * (part.ndim - 2)
    return np.pad(part, growth, constant_values=fill)[:, :: -1 if flip else 1].copy()


def place(pixels: np.ndarray, around: np.ndarray | None = None) -> tuple[np.ndarray, bool]:
    """A crop's corner, anywhere or near a point, and whether to flip it."""
    room = np.maximum(np.subtract(pixels.shape[1::-1], CROP), 0)
    corner = (
        random.integers(room + 1) if around is None else around - random.integers(16, CROP - 16, 2)
    )
    return corner.clip(0, room).astype(int), bool(random.integers(2))


def unet(images: list[np.ndarray]) -> Callable[[np.ndarray], np.ndarray]:
    """Cross-entropy with Dice. The masks hold class numbers, and −1 for void."""
    masks = [resized(mask.astype(np.int32), Image.Resampling.NEAREST) for mask in job["truths"]]
    network = Network(job["classes"], 0).to(memory_format=torch.channels_last)

    def loss() -> Tensor:
        places = [(n, *place(images[n])) for n in random.integers(len(images), size=BATCH)]
        x = torch.stack([tensor(crop(images[n], *where, 128)) for n, *where in places])
        y = torch.tensor(np.stack([crop(masks[n], *where, -1) for n, *where in places])).long()
        logits = F.interpolate(network(x), y.shape[1:], mode="bilinear").permute(0, 2, 3, 1)[y >= 0]
        shares, true = logits.softmax(1), F.one_hot(y[y >= 0], job["classes"])
        dice = 2 * (shares * true).sum(0) / ((shares + true).sum(0) + 1)
        return F.cross_entropy(logits, y[y >= 0]) + 1 - dice[true.any(0).bool()].mean()

    def predict(pixels: np.ndarray) -> np.ndarray:
        logits = network(tensor(resized(pixels))[None])
        return F.interpolate(logits, pixels.shape[:2], mode="bilinear")[0].argmax(0).byte().numpy()

    train(network, loss, job["seconds"])
    return predict


def centernet(images: list[np.ndarray]) -> Callable[[np.ndarray], np.ndarray]:
    """Zhou et al. 2019. An object is a row of its corners and its class; a score follows those."""
    classes, cells = job["classes"], CROP // STRIDE
    truths = [
        own * [*[len(small) / len(full)] * 4, 1]
        for own, small, full in zip(job["truths"], images, job["images"], strict=True)
    ]
    network = Network(classes + 4, 1).to(memory_format=torch.channels_last)
    nn.init.zeros_(network.head.weight[classes:])
    nn.init.constant_(network.head.bias[:classes], -2.19)
    usual = np.median(np.concatenate([own[:, 2:4] - own[:, :2] for own in truths])) / STRIDE

    def example(n: int) -> tuple[Tensor, Tensor, Tensor]:
        """A crop, its heat maps and, near each centre, the offset and the log size."""
        centres = (truths[n][:, :2] + truths[n][:, 2:4]) / 2
        near = random.choice(centres) if len(centres) and random.random() < 0.75 else None
        corner, flip = place(images[n], near)
        heat, boxes = np.zeros((classes, cells, cells)), np.full((4, cells, cells), np.nan)
        grid = np.indices((cells, cells))[::-1] + 0.5
        for centre, (*box, k) in zip((centres - corner) / STRIDE, truths[n], strict=True):
            centre[0] = cells - centre[0] if flip else centre[0]
            size = np.maximum(np.subtract(box[2:], box[:2]) / STRIDE, 1)
            apart = (np.floor(centre) + 0.5)[:, None, None] - grid
            bump = np.exp(-((apart / (size / 6)[:, None, None]) ** 2).sum(0) / 2)
            heat[int(k)], own = np.maximum(heat[int(k)], bump), bump > 0.5
            boxes[:2, own] = (centre[:, None] - grid[:, own]) / 4
            boxes[2:, own] = np.log(size / usual)[:, None]
        pixels = tensor(crop(images[n], corner, flip, 128))
        return pixels, torch.tensor(heat).float(), torch.tensor(boxes).float()

    def loss() -> Tensor:
        batch = zip(*map(example, random.integers(len(images), size=BATCH)), strict=True)
        x, heat, boxes = map(torch.stack, batch)
        logits, found = network(x).split([classes, 4], 1)
        chance, centres, known = logits.sigmoid(), heat == 1, ~boxes.isnan()
        missed = (1 - chance) ** 2 * F.logsigmoid(logits)
        false = (1 - heat) ** 4 * chance**2 * F.logsigmoid(-logits)
        focal = -torch.where(centres, missed, false).sum() / centres.sum().clamp(min=1)
        return focal + 2 * (found[known] - boxes[known]).abs().sum() / known.sum().clamp(min=1)

    def predict(pixels: np.ndarray) -> np.ndarray:
        small = resized(pixels)
        logits, boxes = network(tensor(small)[None])[0].split([classes, 4])
        peaks = torch.where(logits == F.max_pool2d(logits, 3, 1, 1), logits, -99)
        scores, places = peaks.flatten().topk(100)
        k, y, x = torch.unravel_index(places, peaks.shape)
        centres = torch.stack([x, y]) + 0.5 + 4 * boxes[:2, y, x]
        halves = usual * boxes[2:, y, x].exp() / 2
        corners = (
            torch.cat([centres - halves, centres + halves]) * STRIDE * len(pixels) / len(small)
        )
        return torch.cat([corners, k[None], scores[None]]).T.numpy()

    train(network, loss, job["seconds"])
    return predict


torch.manual_seed(0)
torch.set_num_threads(1)
path = Path(sys.argv[1])
job = pickle.loads(path.read_bytes())
model = {"segment": unet, "localize": centernet}[job["task"]](list(map(resized, job["images"])))
started = time.process_time()
path.with_name("answers").write_bytes(pickle.dumps(list(map(model, job["test"]))))
print(time.process_time() - started)
