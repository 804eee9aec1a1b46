import numpy as np
import pytest
from segment_scenes import cells, cracks
from tiny_data import examples

from visionstruct.datasets.images.opening import as_image
from visionstruct.datasets.masks.mask import as_masks
from visionstruct.features.views import View
from visionstruct.learning.examples import Example
from visionstruct.segment.grid import windows
from visionstruct.segment.grid.survey import choose_resolution
from visionstruct.segment.grid.truth import checked_truths
from visionstruct.sites.resolution import Resolution


def whole(images, masks, enlargement=1):
    images, masks = (
        [a.repeat(enlargement, 0).repeat(enlargement, 1) for a in p] for p in (images, masks)
    )
    sources = list(map(as_image, images))
    truths = checked_truths(sources, as_masks(masks), False)[0]
    return [
        Example(View(s), t, 1.0, n, n) for n, (s, t) in enumerate(zip(sources, truths, strict=True))
    ]


@pytest.mark.parametrize(
    ("scenes", "enlargement", "expected"),
    [(cracks, 1, Resolution(None)), (cracks, 4, Resolution(None, 2)), (cells, 1, Resolution(None))],
)
def test_thin_or_many_objects_keep_their_size_in_pixels(scenes, enlargement, expected):
    (chosen, *_), reason = choose_resolution(whole(*scenes(), enlargement), 2)
    assert chosen == expected
    assert "keep an IoU of" in reason


def test_an_object_that_fills_its_frame_gets_a_grid_whatever_the_images_size():
    for enlargement in (1, 5):
        assert choose_resolution(whole(*examples("segment"), enlargement), 2)[0] == [Resolution(64)]


@pytest.mark.parametrize("stride", [1, 2, 3])
@pytest.mark.parametrize("size", [(301, 200), (65, 1), (193, 197)])
def test_tiles_label_each_pixel_once_from_the_right_place(stride, size):
    pixels = np.random.default_rng(0).integers(0, 256, (*size[::-1], 3), np.uint8)
    resolution, view = Resolution(None, stride, 64, 16), View(as_image(pixels))
    rebuilt, sites = (
        np.zeros(pixels.shape, int),
        np.zeros(resolution.shape(resolution.scaled(view))),
    )
    for tile in resolution.tiles(view):
        assert max(resolution.shape(tile.view)) <= 64 + 3 * 16
        rebuilt[tile.pixels] += View(view.image, window=tile.view.window).pixels()[tile.own_pixels]
        sites[tile.place] += 1
    assert np.array_equal(rebuilt, pixels)
    assert (sites == 1).all()


def test_training_windows_keep_pixels_and_labels_together(monkeypatch):
    monkeypatch.setattr(windows, "WINDOW", 48)
    masks = cracks()[1]
    cut = windows.training_windows(whole([255 * m for m in masks], masks), Resolution(None), 2, 0)
    assert [window.group for window in cut] == np.repeat(range(6), 4).tolist()
    for window in cut:
        assert np.array_equal(window.view.pixels()[..., 0] > 0, window.truth.labels)


def test_thinning_favours_rare_classes_and_its_weights_undo_that():
    counts = np.tile([100, 0], (200, 1))
    counts[::20] = 90, 10
    weights = np.array([windows.thinning(counts, 4000, seed) for seed in range(300)])
    assert (weights[:, ::20] == 1).all()
    assert np.count_nonzero(weights, axis=1) == pytest.approx(40, abs=1)
    assert weights.mean(axis=0) @ counts == pytest.approx(counts.sum(axis=0), rel=0.02)
