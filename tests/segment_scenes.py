"""Small synthetic pictures of the jobs that the segmenter is for, with exact masks."""

from functools import cache

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage


def developed(levels, random, noise=12):
    return (levels + random.normal(0, noise, levels.shape)).clip(0, 255).astype(np.uint8)


@cache
def cracks(seed=0, count=6, size=(96, 80)):
    """Dark winding lines, two pixels wide."""
    random, masks = np.random.default_rng(seed), []
    for _ in range(count):
        picture = Image.new("L", size)
        for _ in range(size[0] * size[1] // 5000):
            angles = random.uniform(0, 6.3) + np.cumsum(random.normal(0, 0.4, 10))
            steps = 8 * np.cumsum([np.cos(angles), np.sin(angles)], axis=1).T
            path = random.uniform(0.2, 0.8, 2) * size + steps - steps[4]
            ImageDraw.Draw(picture).line(path.ravel().tolist(), 1, 2)
        masks.append(np.array(picture))
    return [developed(150 - 45.0 * mask, random, 18) for mask in masks], masks


@cache
def cells(seed=0, count=6, size=(96, 72)):
    """Pairs of touching discs, each with its own number."""
    random, images, masks = np.random.default_rng(seed), [], []
    y, x = np.mgrid[: size[1], : size[0]]
    for _ in range(count):
        centres = []
        for left, top in np.ndindex(size[0] // 32, size[1] // 32):
            middle = 32 * np.array([left, top]) + 16 + random.uniform(-2, 2, 2)
            angle = random.uniform(0, np.pi)
            centres += [middle + way * np.array([np.cos(angle), np.sin(angle)]) for way in (-6, 6)]
        distances = np.array([np.hypot(x - a, y - b) for a, b in centres])
        nearest = distances.min(axis=0)
        masks.append(((1 + distances.argmin(axis=0)) * (nearest < 7)).astype(np.uint16))
        images.append(developed(30 + (nearest < 7) * (190 - 1.8 * nearest**2), random, 6))
    return images, masks


FIELD_COLOURS = {3: (60, 140, 70), 7: (170, 150, 90), 20: (70, 90, 170), 41: (150, 70, 70)}


@cache
def fields(seed=0, count=9, size=(48, 36)):
    """Regions of four classes whose values are not 0 to 3, and a void corner."""
    random, images, masks = np.random.default_rng(seed), [], []
    y, x = np.mgrid[: size[1], : size[0]]
    for _ in range(count):
        centres = random.uniform(0, 1, (4, 2)) * size
        regions = np.argmin([np.hypot(x - a, y - b) for a, b in centres], axis=0)
        images.append(developed(np.array(list(FIELD_COLOURS.values()), float)[regions], random, 30))
        masks.append(np.array(list(FIELD_COLOURS), np.uint8)[regions])
        masks[-1][:3, :3] = 255
    return images, masks


def write_scenes(root, scenes):
    for seed, split in enumerate(("train", "test")):
        for folder, pictures in zip(("images", "masks"), scenes(seed), strict=True):
            (root / split / folder).mkdir(parents=True)
            for n, picture in enumerate(pictures):
                Image.fromarray(picture).save(root / split / folder / f"{n}.png")
    return root


def dotted_letters(seed=0, count=6, size=64):
    """Each L has a point. A T has the same strokes, and has none."""
    random, images, points = np.random.default_rng(seed), [], []
    for _ in range(count):
        image, own = np.full((size, size), 40.0), []
        for cell in np.ndindex(size // 16, size // 16):
            letter, wanted = np.zeros((7, 7)), random.random() < 0.6
            letter[0] = letter[:, 0 if wanted else 3] = 1
            x, y = 16 * np.array(cell) + random.integers(2, 8, 2)
            image[y : y + 7, x : x + 7] += 150 * np.rot90(letter, random.integers(4))
            own += [(x + 3.5, y + 3.5)] * wanted
        images.append(developed(image, random, 25))
        points.append(np.array(own))
    return images, points


def dotted_cells(seed=0, count=6):
    """The scenes of `cells`, with each one's centre as x and y."""
    images, masks = cells(seed, count)
    centres = (ndimage.center_of_mass(m > 0, m, np.unique(m[m > 0])) for m in masks)
    return images, [np.reshape(own, (-1, 2))[:, ::-1].round() for own in centres]
