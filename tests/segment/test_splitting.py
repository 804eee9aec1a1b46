"""Growing objects, carrying them over a mended mask, and splitting a large one."""

import numpy as np
import pytest
from segment_scenes import cells
from skimage.draw import disk

from visionstruct import Segmenter
from visionstruct.segment.objects import carried_over, grow


def test_objects_grow_over_their_own_kind_and_no_further():
    numbers, kinds = np.array([[1, 0, 0, 0, 2, 0, 0, 0]]), np.array([[1, 1, 2, 2, 2, 2, 0, 2]])
    grow(numbers, kinds)
    assert numbers.tolist() == [[1, 1, 2, 2, 2, 2, 0, 0]]


def test_an_added_part_joins_its_object_unless_a_neck_lies_between():
    before = np.zeros((40, 70), np.int32)
    before[disk((20, 20), 10)] = 1
    for centre, radius, objects in ((20, 24), 10, 1), ((20, 38), 10, 2), ((20, 55), 4, 2):
        mask = before.copy()
        mask[disk(centre, radius)] = 1
        numbers = carried_over(before, mask == before, mask, [1])
        assert numbers.max() == objects and np.array_equal(numbers > 0, mask > 0)


@pytest.mark.slow
def test_two_images_teach_other_sizes_and_the_objects_fill_the_mask():
    model = Segmenter(jobs=1).fit(*cells(0, 2))
    images, masks = ([np.kron(a, np.ones((2, 2), a.dtype)) for a in own] for own in cells(1, 3))
    assert model.score_objects(images, masks)["object_f1"] > 0.8
    for objects, mask in zip(model.predict_objects(images), model.predict(images), strict=True):
        assert np.array_equal(objects.numbers > 0, mask)
