"""The forest of basins, against measurements of each node's own pixels."""

import numpy as np
import pytest
from scipy import ndimage
from skimage.measure import label, regionprops

from visionstruct.features.basins import find_basins
from visionstruct.inference.regions import owners_of


def forest(seed, shallow=0.0, largest=np.inf):
    relief = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(40, 50)), 2)
    kinds = (relief > -0.05) * (1 + (np.arange(50) > 30))
    return relief.astype(np.float32), kinds, find_basins(relief, kinds, shallow, largest)


def pixels_of(basins, node):
    inside = owners_of(np.arange(len(basins.parents)) == node, basins.parents) == node
    return np.append(inside, False)[basins.leaves]


@pytest.mark.parametrize("seed", range(3))
def test_each_node_is_measured_as_its_pixels_are(seed):
    relief, kinds, basins = forest(seed)
    objects = label(relief > 0.08)
    overlaps, centres = basins.overlaps(objects), basins.moments()[0]
    assert np.array_equal(basins.leaves >= 0, kinds > 0) and basins.depths.any()
    for node, parent in enumerate(basins.parents):
        own = pixels_of(basins, node)
        assert (parent > node or parent < 0) and len(set(kinds[own])) == 1
        assert (basins.areas[node], basins.peaks[node]) == (own.sum(), relief[own].max())
        assert centres[node, ::-1] == pytest.approx(regionprops(1 * own)[0].centroid)
        each = (objects == n for n in range(1, objects.max() + 1))
        assert overlaps[node] == pytest.approx(max((own & a).sum() / (own | a).sum() for a in each))


def test_a_merger_knows_its_pass_and_shallow_peaks_get_no_leaf():
    relief = np.array([[1, 5, 2, 4, 3.9, 4.1, 1]])
    basins = find_basins(relief, np.ones((1, 7)), 0.5, np.inf)
    assert basins.parents.tolist() == [2, 2, -1] and basins.along_seams().tolist() == [0, 0, 1]
    assert basins.depths[2] == pytest.approx(2.1)


def test_no_merger_is_larger_than_asked_and_a_blank_map_has_no_node():
    basins = forest(0, largest=150)[2]
    assert 0 < basins.areas[basins.depths > 0].max() <= 150
    assert not len(find_basins(np.zeros((4, 4)), np.zeros((4, 4)), 0.1, 9).parents)
