"""Trains one small network on letters.npz through three losses, and times the two on chains."""

import argparse
import timeit
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from harness import print_table
from torch.nn.utils.rnn import pad_sequence
from torchcrf import CRF

from visionstruct.nn import chain_decode, chain_hinge

LETTERS, EPOCHS, BATCH, SEEDS = 26, 30, 32, 3


def cross_entropy(scores, crf, labels):
    return torch.nn.functional.cross_entropy(scores.mT, labels, ignore_index=-1)


def likelihood(scores, crf, labels):
    return -crf(scores, labels.clamp(0), labels >= 0, reduction="mean")


def hinge(scores, crf, labels):
    return chain_hinge(scores, crf.transitions, labels, (labels >= 0).sum(1))


LOSSES = {
    "Cross-entropy, with no chain": cross_entropy,
    "pytorch-crf": likelihood,
    "`chain_hinge`": hinge,
}


def accuracy(loss, train, test, seed: int) -> float:
    torch.manual_seed(seed)
    layers = torch.nn.Linear(128, 256), torch.nn.ReLU(), torch.nn.Dropout(0.3)
    network, crf = torch.nn.Sequential(*layers, torch.nn.Linear(256, LETTERS)), CRF(LETTERS, True)
    groups = [{"params": network.parameters()}, {"params": crf.parameters(), "lr": 0.03}]
    optimiser = torch.optim.AdamW(groups, 3e-3)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(train[0])).split(BATCH):
            optimiser.zero_grad()
            loss(network(train[0][batch]), crf, train[1][batch]).backward()
            optimiser.step()
    scores, known = network.eval()(test[0]).detach(), test[1] >= 0
    if loss is likelihood:
        found = torch.tensor([letter for word in crf.decode(scores, known) for letter in word])
    else:
        found = chain_decode(scores, crf.transitions * (loss is hinge), known.sum(1))[known]
    return (found == test[1][known]).float().mean().item()


def milliseconds(loss, labels: torch.Tensor) -> float:
    scores, crf = torch.randn(*labels.shape, LETTERS, requires_grad=True), CRF(LETTERS, True)
    return 100 * min(timeit.repeat(lambda: loss(scores, crf, labels).backward(), number=10))


def rows(data: Path) -> Iterator[tuple[str, ...]]:
    letters = np.load(data / "letters.npz")
    lengths = np.unique(letters["word"], return_counts=True)[1].tolist()
    pixels = pad_sequence(torch.tensor(letters["pixels"]).float().flatten(1).split(lengths), True)
    labels = pad_sequence(torch.tensor(letters["labels"]).long().split(lengths), True, -1)
    first = torch.tensor(letters["fold"] == 1)
    train, test = ((pixels[part], labels[part]) for part in (first, ~first))
    for name, loss in LOSSES.items():
        found = [accuracy(loss, train, test, seed) for seed in range(SEEDS)]
        spread = f"{np.mean(found):.3f} ({min(found):.3f} to {max(found):.3f})"
        yield (
            name,
            spread,
            f"{milliseconds(loss, labels[torch.randperm(len(labels))[:BATCH]]):.1f} ms",
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds letters.npz")
    torch.set_num_threads(1)
    print_table(("Loss", "Accuracy", "Forward and backward"), rows(parser.parse_args().data))


if __name__ == "__main__":
    main()
