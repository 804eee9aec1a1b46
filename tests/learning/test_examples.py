import numpy as np

from visionstruct.datasets.images.opening import as_image
from visionstruct.datasets.splits.groups import find_groups
from visionstruct.features.views import View
from visionstruct.learning.examples import Example, hold_out, with_mirrors


def test_held_out_images_keep_their_mirrors_and_copies_with_them():
    images = [as_image(np.full((2, 2), n % 30, np.uint8)) for n in range(40)]
    groups = find_groups(images)
    examples = [Example(View(image), n % 2, 1.0, groups[n], n) for n, image in enumerate(images)]
    kept, held = hold_out(with_mirrors(examples, int), int, seed=0)
    assert len(held) >= 16
    assert not {e.view.image.digest for e in kept} & {e.view.image.digest for e in held}
    assert [e.group for e in held[::2]] == [e.group for e in hold_out(examples, int, seed=0)[1]]
    assert [e.view.mirrored for e in held[:4]] == [False, True, False, True]
    assert {e.truth for e in held} == {0, 1}
