"""The page's mask, which follows each stroke in a window, against following them all at once."""

import numpy as np
import pytest
from scipy import ndimage
from skimage.segmentation import watershed

from visionstruct.datasets.images.opening import as_image
from visionstruct.features.views import View
from visionstruct.segment.canvas import Canvas, MaskProposal
from visionstruct.segment.objects import compacted
from visionstruct.segment.structured.terms import Terms
from visionstruct.sites.logits import Logits


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_stroke_by_stroke_gives_the_mask_and_the_objects_of_all_at_once(seed):
    random = np.random.default_rng(seed)
    relief = ndimage.gaussian_filter(random.normal(size=(260, 420)), 6)
    picture = np.uint8(np.clip(128 + 50 * relief / relief.std(), 0, 255))
    labels, margins = np.uint8(1 + (picture > 135)), np.full(picture.shape, 30, np.uint8)
    objects = compacted(watershed(-relief, mask=labels > 1))
    proposal = MaskProposal("a", "m", "p", 1, False, labels, margins, picture, objects)

    def followed(strokes, own):
        canvas = Canvas(strokes, 2)
        canvas.follow(own, np.arange(3, dtype=np.uint8), View(as_image(picture)), True)
        return canvas

    canvas = followed(np.zeros_like(labels), proposal)
    for _ in range(25):
        start = random.uniform((0, 0), (420, 260))
        canvas.paint([start, start + random.normal(0, 20, 2)], 2, random.choice([0, 1, 2, 2]))
    whole = followed(canvas.strokes.copy(), MaskProposal.decoded(proposal.encoded()))
    assert np.array_equal(canvas.mask, whole.mask) and (canvas.mask != labels).any()
    pairs = np.unique([canvas.objects.ravel(), whole.objects.ravel()], axis=1)
    assert pairs.shape[1] - 1 == canvas.count == whole.count > 10


def test_a_site_on_the_border_has_no_more_reason_to_be_figure_than_its_neighbour():
    random = np.random.default_rng(0)
    picture, scores = random.random((1, 40, 40), np.float32), np.zeros((4, 40, 40), np.float32)
    unaries = Terms(0.1, 1.0, True, ()).unaries(picture, Logits(scores, 2))
    for turned in (np.rot90(unaries, n, (1, 2)) for n in range(4)):
        assert np.allclose(turned[:, 0], turned[:, 1])
