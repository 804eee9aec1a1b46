"""Other exposures and smaller fields, which a segmenter must expect of images with a background."""

import numpy as np
import pytest

from visionstruct.datasets.images.intensities import unscaled
from visionstruct.datasets.images.opening import as_image
from visionstruct.datasets.masks.mask import as_masks
from visionstruct.features.views import View
from visionstruct.learning.examples import Example
from visionstruct.segment.grid.survey import choose_resolution
from visionstruct.segment.grid.truth import MaskTruth
from visionstruct.segment.grid.windows import harder_windows
from visionstruct.sites.truth import Sites

DOTS = np.hypot(*(np.indices((96, 96)) % 16 - 8)) < 4


@pytest.mark.parametrize("deep", [False, True])
def test_a_copy_is_dimmer_on_the_same_background(deep):
    values = 0.2 + 0.6 * DOTS
    image = as_image(np.uint8(255 * values))
    if deep:
        image = as_image(np.float32(values)).read_as(unscaled(1))
    image = image.changed(background=(0.2,) * (1 if deep else 3), noise=(0.02,))
    window = Example(View(image), Sites.of(np.int16(DOTS), None), 1, 0, 0)
    copies = np.array([one.view.channels() for one in harder_windows([window] * 30, 0)])
    assert np.allclose(copies[:, ~DOTS].mean(axis=(1, 2)), 0.2, atol=0.002)
    assert 0.015 < copies[:, ~DOTS].std(axis=(1, 2)).max() < 0.023
    contrasts = copies[:, DOTS].mean(axis=(1, 2)) - 0.2
    assert 0.08 < contrasts.min() < 0.15 and 0.45 < contrasts.max() < 0.61


@pytest.mark.parametrize("background", [None, (0.0,) * 3])
def test_objects_strewn_on_a_background_are_never_scaled_with_their_field(background):
    view = View(as_image(np.uint8(200 * DOTS)).changed(background=background))
    truth = MaskTruth(as_masks([DOTS])[0], None, frozenset({0, 1}), 0)
    rivals, _ = choose_resolution([Example(view, truth, 1, 0, 0)], 2)
    assert any(one.grid for one in rivals) == (background is None)
