"""The first segmenter's unary features: two networks, and the context between them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from visionstruct.features.classic.colour import ColourModel, colour_cells, lab
from visionstruct.features.classic.gradients import Gradients
from visionstruct.features.encoders import Affine
from visionstruct.features.grids import Shape, blur, positions, shifted
from visionstruct.features.views import View
from visionstruct.persistence.archive import storable


@storable("network/1")
@dataclass(frozen=True, eq=False)
class Network:
    """One hidden layer, trained to tell figure from ground."""

    hidden: Affine
    output: Affine

    def features(self, values: np.ndarray) -> np.ndarray:
        return np.maximum(self.hidden(values), 0)

    def probability(self, features: np.ndarray) -> np.ndarray:
        return (1 + np.tanh(self.output(features) / 2)) / 2


@storable("site-features/1")
@dataclass(frozen=True, eq=False)
class SiteFeatures:
    tokens: Callable[[View, Shape], np.ndarray] | None
    networks: tuple[Network, ...]

    def __call__(self, view: View, grid: int) -> np.ndarray:
        rows, columns = view.grid(grid)
        pixels = view.pixels((2 * rows, 2 * columns))
        cells = colour_cells(lab(pixels), (rows, columns))
        colours = cells[..., :3]
        model = ColourModel(colours)
        evidence = _colour_evidence(cells, model) + _edge_evidence(pixels, far=not self.tokens)
        if self.tokens:
            evidence.append(self.tokens(view, (rows, columns)))
        hidden: list[np.ndarray] = []
        context: list[np.ndarray] = []
        for network in self.networks:
            hidden = [network.features(np.concatenate(evidence + context, axis=2))]
            context = _context(network.probability(hidden[0]), colours, model)
        return 0.25 * np.concatenate([*hidden, *context, np.ones_like(context[0][..., :1])], axis=2)


def _ring(values: np.ndarray, radius: int, count: int = 8) -> list[np.ndarray]:
    angles = 2 * np.pi * np.arange(count) / count
    return [shifted(values, round(radius * np.sin(a)), round(radius * np.cos(a))) for a in angles]


def _colour_evidence(cells: np.ndarray, model: ColourModel) -> list[np.ndarray]:
    colours, place, central = cells[..., :3], positions(cells.shape), model.centrality()
    near, wide = blur(central[..., :1], 1.5), blur(central[..., :1], 4)
    contrast = [colours - blur(colours, 8), np.abs(colours - colours.mean(axis=(0, 1)))]
    around = [central, near, wide, *_ring(near, 3), *_ring(wide, 9)]
    return [cells, blur(cells, 2), *contrast, place, place**2, *around]


def _edge_evidence(pixels: np.ndarray, far: bool) -> list[np.ndarray]:
    signed = Gradients(pixels).cells((len(pixels) // 2, pixels.shape[1] // 2), 12)
    edges = signed[..., :6] + signed[..., 6:]
    edges = np.maximum(edges, 0) / (blur(edges.sum(axis=2, keepdims=True), 6) + 0.03)
    fine, middle, coarse = (np.sqrt(blur(edges, sigma)) for sigma in (1, 2, 4))
    rings = [*_ring(middle, 4, 6), *_ring(coarse, 10, 6)] if far else []
    return [np.sqrt(edges), fine, middle, coarse, *rings]


def _context(guess: np.ndarray, colours: np.ndarray, model: ColourModel) -> list[np.ndarray]:
    sides = np.concatenate([guess, 1 - guess], axis=2) ** 2 + 1e-4
    likelihood = model.log_ratio(sides[..., 0], sides[..., 1])[..., None]
    parts = [guess, likelihood, blur(likelihood, 1)]
    weighted = np.concatenate([sides, sides[..., :1] * colours, sides[..., 1:] * colours], axis=2)
    for sigma in (3, 8):  # distances to the mean colours of the figure and the ground nearby
        sums = blur(weighted, sigma)
        figure = np.linalg.norm(colours - sums[..., 2:5] / sums[..., :1], axis=2, keepdims=True)
        ground = np.linalg.norm(colours - sums[..., 5:] / sums[..., 1:2], axis=2, keepdims=True)
        parts += [figure, ground, (ground - figure) / (ground + figure + 0.05)]
    fine, middle, coarse = (blur(guess, sigma) for sigma in (1, 2.5, 5))
    parts += [
        fine,
        middle,
        coarse,
        *_ring(fine, 2),
        *_ring(middle, 5),
        *_ring(coarse, 10),
        *_ring(coarse, 20),
    ]
    mass, place = sides[..., :1] / sides[..., 0].sum(), positions(guess.shape)
    offset = place - (mass * place).sum(axis=(0, 1))
    return [*parts, offset / (np.sqrt((mass * offset**2).sum(axis=(0, 1))) + 0.1) / 2]
