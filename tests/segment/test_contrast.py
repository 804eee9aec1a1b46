"""The contrast check empties faint fields, and never costs objects like the training ones."""

import numpy as np
import pytest

from visionstruct.datasets.images.opening import as_image
from visionstruct.features.views import View
from visionstruct.learning.examples import Example
from visionstruct.segment.contrast import fit_contrast
from visionstruct.sites.truth import Sites

GROUND = 20
Y, X = np.indices((80, 80))


def disc(x, y, radius=8):
    return np.hypot(X - x, Y - y) < radius


THREE = disc(15, 15) | disc(55, 25) | disc(35, 60)


def view(contrast):
    image = as_image(np.uint8(GROUND + contrast))
    return View(image.changed(background=(GROUND / 255,) * 3))


def fitted(contrast, figure):
    return fit_contrast(
        [Example(view(contrast), Sites.of(np.int16(figure), None), 1, 0, 0)] * 3, [1]
    )


def checked(check, contrast, figure):
    return check.checked(view(contrast), np.int16(figure), 0) > 0


@pytest.mark.parametrize("figure", [disc(40, 40), disc(6, 40), disc(40, 40, 7)])
def test_a_lone_object_like_the_training_ones_stays_and_a_glow_goes(figure):
    check = fitted(100 * THREE, THREE)
    assert (checked(check, 100 * figure, figure) == figure).all()
    assert not checked(check, 30 * figure, figure).any()


def test_a_faint_object_stays_beside_clear_ones():
    faint = disc(65, 65)
    found = checked(fitted(100 * THREE, THREE), 100 * THREE + 30 * faint, THREE | faint)
    assert (found == THREE | faint).all()


def test_a_bright_hole_is_filled_and_a_dark_one_is_not():
    check, whole = fitted(100 * disc(40, 40, 22), disc(40, 40, 22)), disc(40, 40, 30)
    ring = whole & ~disc(40, 40, 20)
    ring[38:42, 55:] = False
    assert (checked(check, 100 * whole, ring) == whole).all()
    assert (checked(check, 100 * ring, ring) == ring).all()


def test_a_glow_between_small_objects_is_no_hole():
    whole = disc(40, 40, 30)
    ring = whole & ~disc(40, 40, 20)
    assert (checked(fitted(100 * THREE, THREE), 100 * whole, ring) == ring).all()


def test_bright_holes_stay_where_the_training_masks_have_them():
    whole = disc(40, 40, 20)
    ring = whole & ~disc(40, 40, 12)
    assert (checked(fitted(100 * whole, ring), 100 * whole, ring) == ring).all()


def test_nothing_is_checked_where_the_ground_is_not_the_background():
    assert fitted(np.where(THREE, 100, 150 * (X > 40)), THREE) is None
