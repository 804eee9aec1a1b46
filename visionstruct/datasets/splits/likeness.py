"""Measure the distance between pictures, and find the pairs that are worth comparing.

A short descriptor of every picture, under each flip, crop and rotation of `_ALTERED`, is compared
with every other picture's, so a copy is found among any number. The best pairs are then aligned.
A distance is 1 − the correlation of two thumbnails' details.
"""

from functools import cache, cached_property

import numpy as np

from visionstruct.datasets.images.source import ImageSource

SIDE = 24  # the side of a thumbnail; models store thumbnails
_FINE, _COARSE = 16, 6  # frequencies along a side, in a spectrum and in a short descriptor
_WINDOW = 0.8  # the share of a side that is described; a rotation empties the corners
_DISC = 0.74  # the same for alignment, whose filters reach further
_WIDE_DISC = 0.9  # the same for the last check, which filters little
_ROUNDING = 1e-3  # the distance that rounding to 8 bits may add or hide
_PROMISING = 0.7  # two pictures are aligned if their short descriptors correlate this well
_ALIGNMENT_STEPS = 4  # Lucas-Kanade steps for each pair
_ALIGNED, _ALIGNMENT_COST = 0.15, 0.1  # the longest aligned distance that counts, and a penalty
_OVERALL = 0.96  # the least correlation of a copy's grey levels with its aligned source's
_SPREAD = 0.07  # the share of a picture that its details must cover; any two blobs align
_AT_ONCE = 2_000_000  # the most values that are held at once
_TILE = 128, 512  # a block of scores that fits the processor's cache


def _affine(zoom: float = 1, x: float = 0, y: float = 0, degrees: float = 0) -> np.ndarray:
    """Return the matrix from a copy's coordinates, −1 to 1, to those of its source."""
    cos, sin = zoom * np.cos(np.radians(degrees)), zoom * np.sin(np.radians(degrees))
    return np.array([[cos, -sin, x], [sin, cos, y], [0, 0, 1]], np.float32)


_MIRROR = np.diag([-1, 1, 1]).astype(np.float32)
_TURNED = np.array([_affine(degrees=90 * n) for n in range(4)])
_CROPS = [_affine(0.88, x, y) for x in (-0.08, 0.08) for y in (-0.08, 0.08)] + [_affine(0.82)]
_ROTATIONS = [_affine(zoom, degrees=turn) for zoom in (0.95, 1.12) for turn in (-9, 9)]
_ALTERED = np.array(_CROPS + _ROTATIONS)
# The number of a short descriptor's terms that a mirror leaves alone. It negates the rest.
_EVEN = _COARSE * ((_COARSE + 1) // 2) - 1


def thumbnail(image: ImageSource) -> np.ndarray:
    grey = image.channels((SIDE, SIDE)).mean(axis=2)
    return np.rint((grey - grey.min()) * (255 / (np.ptp(grey) or 1))).astype(np.uint8)


class Likeness:
    def __init__(self, thumbnails: np.ndarray) -> None:
        self.thumbnails = thumbnails.astype(np.float32)
        self._short = self._described(np.arange(len(thumbnails)), _TURNED[:1])[0]

    def nearest(self, rows: np.ndarray, count: int, sets: np.ndarray) -> tuple[np.ndarray, ...]:
        """Find `count` likely neighbours of each of `rows`, in other sets. Returns the pairs' two
        sides.
        """
        return self._candidates(rows, _TURNED, count, sets)[:2]

    def distances(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Return the least distances over flips and quarter turns, which transpose or negate DCT
        terms.
        """
        sign, found = np.resize(np.array([1, -1], np.float32), _FINE), [np.zeros(0, np.float32)]
        signs = np.array([np.outer(a, b).ravel() for a in (sign**2, sign) for b in (sign**2, sign)])
        for part in _parts(len(first), _FINE**2):
            one, other = self._spectra[first[part]], self._spectra[second[part]]
            both = (one * turned for turned in (other, other.swapaxes(1, 2)))
            found.append(np.max([p.reshape(len(p), -1) @ signs.T for p in both], axis=(0, 2)))
        return np.maximum(1 - np.concatenate(found), 0) + _ROUNDING

    def altered_copies(self, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Find cropped or rotated copies, trying `count` for each. Returns sources, copies,
        distances.
        """
        everything = np.arange(len(self._short))
        sources, copies, scores = self._candidates(everything, _ALTERED, count, everything)
        sources, copies = sources[scores > _PROMISING], copies[scores > _PROMISING]
        found, warps = [np.zeros(0, np.float32)], np.vstack([_ALTERED, _ALTERED @ _MIRROR])
        for part in _parts(len(sources), 4 * SIDE**2):
            guesses = self._described(sources[part], warps)
            starts = np.einsum("vnd,nd->vn", guesses, self._short[copies[part]]).argmax(axis=0)
            found.append(self._aligned(sources[part], copies[part], warps[starts]))
        close = (distances := np.concatenate(found)) < _ALIGNED
        return sources[close], copies[close], distances[close] + _ALIGNMENT_COST

    def _candidates(
        self, rows: np.ndarray, warps: np.ndarray, count: int, sets: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        from threadpoolctl import threadpool_limits

        found = []
        with threadpool_limits(1, "blas"):  # threads only slow down such small tiles
            for start in range(0, len(rows), _TILE[0]):
                own = rows[start : start + _TILE[0]]
                scores = self._scores(self._described(own, warps))
                scores[sets[own, None] == sets] = -2
                for _ in range(count):
                    best = np.arange(len(own)), scores.argmax(axis=1)
                    found.append((own, best[1], scores[best]))
                    scores[best] = -2
        first, second, score = map(np.concatenate, zip(*found, strict=True))
        return first[score > -2], second[score > -2], score[score > -2]

    def _scores(self, described: np.ndarray) -> np.ndarray:
        """Return the best correlation with every picture, over the warps and their mirrors."""
        scores = []
        for start in range(0, len(self._short), _TILE[1]):
            others = self._short[start : start + _TILE[1]].T
            best = np.full((described.shape[1], others.shape[1]), -1, np.float32)
            for own in described:
                odd = own[:, _EVEN:] @ others[_EVEN:]
                np.abs(odd, out=odd)
                odd += own[:, :_EVEN] @ others[:_EVEN]
                np.maximum(best, odd, out=best)
            scores.append(best)
        return np.hstack(scores)

    def _described(self, rows: np.ndarray, warps: np.ndarray) -> np.ndarray:
        """Describe the pictures under each warp, as (warps, rows, frequencies)."""
        pictures = self.thumbnails[rows].reshape(len(rows), -1)
        return _unit(np.array([pictures @ _describer(tuple(warp.ravel())) for warp in warps]))

    @cached_property
    def _spectra(self) -> np.ndarray:
        """The pictures' DCTs, whitened and normalised so that exposure and broad gradients do not
        count.
        """
        spectra = _whitened(self.thumbnails, _FINE)
        return _unit(spectra.reshape(len(spectra), -1)).reshape(spectra.shape)

    @cached_property
    def _smooth(self) -> np.ndarray:
        return _blurred(self.thumbnails, 0.7)

    @cached_property
    def _details(self) -> np.ndarray:
        return self._smooth - _blurred(self.thumbnails, 1.5)

    def _aligned(self, sources: np.ndarray, copies: np.ndarray, warps: np.ndarray) -> np.ndarray:
        """Return the distances under the best affine warps.

        The warps are found by inverse compositional Lucas-Kanade steps (Baker and Matthews 2004).
        """
        points = _points(SIDE, 1)
        inside = np.hypot(*points[:2]) < _DISC
        points, details = points[:, inside], self._details[copies]
        down, across, copy = (
            plane.reshape(len(copies), -1)[:, inside]
            for plane in (*np.gradient(details, 2 / SIDE, axis=(1, 2)), details)
        )
        length = np.linalg.norm(copy, axis=1, keepdims=True) + np.float32(1e-4)
        gradients = np.hstack([(own / length)[:, None] * points for own in (across, down)])
        steps = (
            np.linalg.inv(gradients @ gradients.mT + np.eye(6, dtype=np.float32) / 10) @ gradients
        )
        copy, change = copy / length, np.zeros_like(warps)
        for _ in range(_ALIGNMENT_STEPS + 1):
            warps = warps @ (np.eye(3, dtype=np.float32) - change)
            seen = _unit(_sampled(self._details, sources[:, None], warps @ points))
            change[:, :2] = (steps @ (seen - copy)[..., None]).reshape(-1, 2, 3)
        spread = 1 / (np.sum((copy * copy) ** 2, axis=1) * inside.sum() + 1e-9)
        alike = (spread > _SPREAD) & (self._overall(sources, copies, warps) > _OVERALL)
        return np.where(alike, 1 - np.sum(seen * copy, axis=1), 1)

    def _overall(self, sources: np.ndarray, copies: np.ndarray, warps: np.ndarray) -> np.ndarray:
        """Correlate the grey levels wherever the pictures overlap, except in the corners.

        Any two edges or bars align in the middle, and only the rest tells them apart.
        """
        points = _points(SIDE, 1)
        points = points[:, np.hypot(*points[:2]) < _WIDE_DISC]
        warped = warps @ points
        shared = np.abs(warped[:, :2]).max(axis=1) < 1 - 2 / SIDE
        both = (
            _sampled(self._smooth, sources[:, None], warped),
            _sampled(self._smooth, copies[:, None], points[None]),
        )
        count = shared.sum(axis=1, keepdims=True).clip(1)
        one, other = (shared * (v - (v * shared).sum(axis=1, keepdims=True) / count) for v in both)
        return np.sum(_unit(one) * _unit(other), axis=1)


@cache
def _describer(warp: tuple[float, ...]) -> np.ndarray:
    """Return the matrix that maps a flat thumbnail to its short descriptor under a warp."""
    pixels = np.eye(SIDE**2, dtype=np.float32).reshape(-1, SIDE, SIDE)
    points = np.reshape(warp, (3, 3)).astype(np.float32) @ _points(SIDE, _WINDOW)
    seen = _sampled(pixels, np.arange(SIDE**2)[:, None], points[None])
    terms = _whitened(seen.reshape(-1, SIDE, SIDE), _COARSE)
    return np.hstack([terms[..., first::2].reshape(SIDE**2, -1) for first in (0, 1)])[:, 1:].copy()


def _points(side: int, reach: float) -> np.ndarray:
    """Return the homogeneous coordinates of a grid's cell centres, row by row."""
    y, x = (np.indices((side, side), np.float32).reshape(2, -1) + 0.5) * (2 * reach / side) - reach
    return np.array([x, y, np.ones_like(x)])


def _sampled(pictures: np.ndarray, numbers: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Sample the numbered pictures bilinearly at their points, shaped (…, x and y, points)."""
    places = np.clip((points[..., :2, :] + 1) * (SIDE / 2) - 0.5, 0, SIDE - 1.001)
    corners = places.astype(np.int32)
    across, down = np.moveaxis(places - corners.astype(np.float32), -2, 0)
    at, flat = numbers * SIDE**2 + corners[..., 1, :] * SIDE + corners[..., 0, :], pictures.ravel()
    top, bottom = (flat[n] * (1 - across) + flat[n + 1] * across for n in (at, at + SIDE))
    return top + down * (bottom - top)


def _blurred(pictures: np.ndarray, sigma: float) -> np.ndarray:
    from scipy.ndimage import gaussian_filter

    return gaussian_filter(pictures, (0, sigma, sigma))


def _whitened(pictures: np.ndarray, count: int) -> np.ndarray:
    from scipy.fft import dctn

    frequency = np.hypot(*np.indices((count, count), np.float32))
    weights = frequency * np.exp(-((frequency / count) ** 2) / 2)
    return dctn(pictures, axes=(1, 2), norm="ortho")[:, :count, :count] * weights


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / (np.linalg.norm(rows, axis=-1, keepdims=True) + np.float32(1e-2))


def _parts(count: int, size: int) -> list[slice]:
    step = _AT_ONCE // size
    return [slice(start, start + step) for start in range(0, count, step)]
