"""Splitting objects by a seeded watershed, as the models of version 0.2 do."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from visionstruct.persistence.archive import storable


@storable("splitter/1")
@dataclass(frozen=True)
class Watershed:
    """Objects grow from their interiors, which are neither rims nor contacts."""

    rim_weight: float
    level: float  # from which a site is an interior
    smallest_seed: float = 0.03  # of its region's largest

    def interiors(self, boundaries: np.ndarray) -> np.ndarray:
        """From 0 to 255."""
        rim, contact = boundaries
        return (255 * (1 - self.rim_weight * rim) * (1 - contact)).astype(np.uint8)

    def split(self, regions: np.ndarray, interiors: np.ndarray) -> np.ndarray:
        """Each pixel's object, from 1, given its connected region."""
        numbers, count = np.zeros(regions.shape, np.int32), 0
        for region, box in enumerate(ndimage.find_objects(regions), 1):
            own = regions[box] == region
            parts = self._parts(own, interiors[box])
            numbers[box][own] = count + parts[own]
            count += int(parts.max())
        return numbers

    def _parts(self, region: np.ndarray, interiors: np.ndarray) -> np.ndarray:
        from skimage.segmentation import watershed

        seeds, count = ndimage.label(region & (interiors >= 255 * self.level))
        if count < 2:
            return region
        areas = np.bincount(seeds.ravel())[1:]
        kept = np.append(False, areas >= self.smallest_seed * areas.max())
        seeds = (np.cumsum(kept, dtype=np.int32) * kept)[seeds]
        return watershed(255 - interiors, seeds, connectivity=2, mask=region)
