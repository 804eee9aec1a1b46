"""Augmentation for masks that number their objects: other sizes, contrasts and crowding.

A few images show one size and one exposure, and hardly any objects that touch.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage

from visionstruct.features.grids import resample
from visionstruct.features.views import view_like
from visionstruct.learning.examples import Example
from visionstruct.sites.truth import Sites, nearest

FEW_SITES = 4_000_000  # larger sets get no copies, which would crowd out rare real images
# These were chosen on held-out training images of nuclei, from two and from six labelled ones.
COPIES, SIDE = 64, 128  # the number of copies, and the sites along each side
ZOOM, GAIN, SHADING = 2.5, 3.0, 0.25  # the largest zoom and gain, and the deviation of log shading
NOISE, BLUR, HAZE = 0.35, 1.5, 0.3  # the limits; noise and haze as shares of the contrast
# The share of copies that are crowded, the shifted layers in each, and the overlap allowed.
CROWDED, NEIGHBOURS, OVERLAP = 0.5, 3, 0.15
# Ground with LOOK_ALIKE of the objects' contrast resembles them. If its area is MANY_LOOK_ALIKES of
# theirs, size or brightness may define an object, so the changes are scaled by CAUTION.
LOOK_ALIKE, MANY_LOOK_ALIKES, CAUTION = 0.4, 0.3, 0.2

Scene = tuple[np.ndarray, np.ndarray, np.ndarray]  # contrast to the background, labels, objects


def varied_windows(windows: Sequence[Example[Sites]], seed: int) -> list[Example[Sites]]:
    """Make altered copies of parts of the windows, each around an object. A large set gets none."""
    if sum(window.truth.labels.size for window in windows) > FEW_SITES:
        return []
    random = np.random.default_rng(seed)
    sources = [w for w in windows if w.truth.instances is not None and w.truth.instances.any()]
    sources = [sources[n] for n in random.permutation(len(sources))[:COPIES]]
    found = []
    for window, share in zip(
        sources, np.array_split(range(COPIES), len(sources) or 1), strict=False
    ):
        sites, view = window.truth, window.view
        assert sites.instances is not None
        values = view.channels(sites.shape)
        level = np.array(view.image.background or values.mean(axis=(0, 1)), np.float32)
        scene = values - level, sites.labels, sites.instances
        contrast = float(np.abs(scene[0][sites.instances > 0]).mean())
        plain = bool(view.image.background) and _is_plain(scene, contrast)
        strength = 1 if plain else CAUTION
        for _ in share:
            part = _part(scene, ZOOM ** (strength * random.uniform(-1, 1)), random)
            if plain and random.random() < CROWDED:
                part = _crowded(part, random)
            picture = level + _exposed(part[0], contrast, strength, random)
            copy = window.with_truth(Sites.of(*part[1:]))
            found.append(replace(copy, view=view_like(view, picture)))
    return found


def _is_plain(scene: Scene, contrast: float) -> bool:
    """Whether nearly all that stands out from the background is an object."""
    deviations, labels, objects = scene
    standing = ndimage.uniform_filter(np.abs(deviations).mean(axis=2), 5) > LOOK_ALIKE * contrast
    away = (labels == 0) & ~ndimage.maximum_filter(objects > 0, 7)
    return bool(np.sum(standing & away) < MANY_LOOK_ALIKES * np.count_nonzero(objects))


def _part(scene: Scene, zoom: float, random: np.random.Generator) -> Scene:
    deviations, labels, objects = scene
    sides = np.minimum(round(SIDE / zoom), labels.shape)
    centre = np.unravel_index(random.choice(np.flatnonzero(objects)), labels.shape)
    top, left = np.clip(centre - random.integers(sides), 0, labels.shape - sides)
    place = np.s_[top : top + sides[0], left : left + sides[1]]
    rows, columns = np.maximum(np.rint(zoom * sides), 1).astype(int).tolist()
    labels, objects = (nearest(own[place], (rows, columns)) for own in (labels, objects))
    return resample(deviations[place], (rows, columns)), labels, objects


def _crowded(scene: Scene, random: np.random.Generator) -> Scene:
    """Add shifted copies of a scene's objects beside them, where those hardly overlap any other."""
    deviations, labels, objects = (own.copy() for own in scene)
    areas = np.bincount(scene[2].ravel())
    inner = ~np.isin(
        np.arange(len(areas)), [0, *scene[2][[0, -1]].flat, *scene[2][:, [0, -1]].flat]
    )
    if not (inner & (areas > 0)).any():
        return scene
    across = 2 * np.sqrt(np.median(areas[inner & (areas > 0)]) / np.pi)
    for angle in random.uniform(0, 2 * np.pi, NEIGHBOURS):
        step = np.rint(across * random.uniform(0.8, 1.1) * np.array([np.sin(angle), np.cos(angle)]))
        moved = [ndimage.shift(a, [*step, 0][: a.ndim], order=0) for a in scene]
        taken = np.bincount(moved[2].ravel(), (objects > 0).ravel(), len(areas))
        new = (inner & (taken <= OVERLAP * areas))[moved[2]]
        glow = (
            moved[0] * ndimage.gaussian_filter(ndimage.maximum_filter(1.0 * new, 3), 1)[..., None]
        )
        deviations = np.where(np.abs(glow) > np.abs(deviations), glow, deviations)
        new &= objects == 0
        labels[new], objects[new] = moved[1][new], moved[2][new] + objects.max()
    return deviations, labels, objects


def _exposed(
    deviations: np.ndarray, contrast: float, strength: float, random: np.random.Generator
) -> np.ndarray:
    def amount(most: float) -> float:
        """Draw a strength that is usually small, so that many copies stay like their source."""
        return strength * most * random.random() ** 3

    def field() -> np.ndarray:
        return resample(random.standard_normal((4, 4, 1), np.float32), deviations.shape[:2])

    blur, sign = amount(BLUR), np.sign(deviations.mean(axis=(0, 1)))
    values = ndimage.gaussian_filter(deviations, (blur, blur, 0))
    values = values * np.exp(strength * SHADING * field())
    values += amount(HAZE) * contrast * sign * (1 + field() / 2)
    values += amount(NOISE) * contrast * random.standard_normal((*values.shape[:2], 1))
    return values * GAIN ** (strength * random.uniform(-1, 1))
