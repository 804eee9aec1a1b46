"""The resolution and the training windows, where only strokes or boxes were drawn."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from visionstruct.learning.examples import Example, views_of
from visionstruct.learning.tuner import Tuner
from visionstruct.segment.grid.survey import SURVEYED_MASKS, are_object_centric
from visionstruct.segment.grid.truth import MaskTruth, numbered
from visionstruct.segment.objects import number_objects, seeded, stroke_numbers
from visionstruct.segment.weak.completion import Completion
from visionstruct.segment.weak.hints import Hints, box_hints
from visionstruct.segment.weak.truth import BoxedMask, strokes_on_sites
from visionstruct.sites.resolution import Resolution
from visionstruct.sites.truth import Sites

OBJECT_CENTRIC_GRID = 128  # the grid for whole objects; completed masks have no finer detail
MOST_SITES = 4_000_000  # larger images are reduced to this; their strokes are many pixels wide


def resolution_for_strokes(
    tuner: Tuner, examples: Sequence[Example[MaskTruth]], classes: int
) -> tuple[list[Resolution], str]:
    """Return the candidate resolutions for strokes, and the reason in words.

    Strokes do not show how large the objects are, but a first rough completion does.
    """
    some = [example for example in examples if len(example.truth.present) > 1] or examples
    some = some[:: len(some) // SURVEYED_MASKS + 1]
    windows = [
        e.with_truth(Hints(strokes_on_sites(e.truth.labels(), e.view.grid(OBJECT_CENTRIC_GRID))))
        for e in some
    ]
    completion = Completion.of(
        tuner.workspace, views_of(windows), classes, True, tuner.settings.seed
    )
    found = completion.run(tuner.workspace, windows, rounds=1)
    pixels = np.median([np.prod(example.view.size) for example in some])
    both = (
        Resolution(OBJECT_CENTRIC_GRID),
        Resolution(None, int(np.ceil(np.sqrt(pixels / MOST_SITES)))),
    )
    masks = [(e.view, sites.labels) for e, sites in zip(some, found, strict=True)]
    if are_object_centric(masks, classes):
        return [*both], "the painted objects are few and large"
    # No trial here: strokes avoid boundaries, so a trial would favour a coarse grid.
    return [both[1]], "the painted objects are many, small or thin"


def completed(
    tuner: Tuner,
    windows: Sequence[Example[Sites]],
    examples: Sequence[Example[MaskTruth]],
    resolution: Resolution,
    classes: int,
) -> list[Example[Sites]]:
    truths = {example.number: example.truth for example in examples}
    hinted = [w.with_truth(_hints(w, truths[w.number])) for w in windows]
    completion = Completion.of(
        tuner.workspace, views_of(windows), classes, resolution.object_centric, tuner.settings.seed
    )
    found = completion.run(tuner.workspace, hinted)
    if hinted[0].truth.boxes is None:
        found = _with_objects([window.truth for window in windows], found)
    return [replace(window, truth=sites) for window, sites in zip(windows, found, strict=True)]


def _with_objects(drawn: Sequence[Sites], found: list[Sites]) -> list[Sites]:
    """Number the objects, if a whole mask does, or if separate dabs show that some touch."""
    instances, taught = [], False
    for own, sites in zip(drawn, found, strict=True):
        regions = number_objects(sites.labels, range(1, sites.labels.max() + 1))[0]
        split = seeded(regions, stroke_numbers(own.labels > 0, dabs_only=True))
        given = own.instances if own.instances is not None and own.instances.any() else None
        instances.append(split if given is None else given)
        taught |= given is not None or split.max() > regions.max()
    return list(map(Sites.of, (sites.labels for sites in found), instances)) if taught else found


def _hints(window: Example[Sites], truth: MaskTruth) -> Hints:
    mask, shape = truth.mask, window.truth.shape
    if not isinstance(mask, BoxedMask):
        return Hints(window.truth.labels)
    x0, y0, x1, y1 = window.view.window or (0, 0, *mask.size)
    boxes = (mask.boxes - (x0, y0, x0, y0)) * np.tile(
        [shape[1] / (x1 - x0), shape[0] / (y1 - y0)], 2
    )
    return box_hints(shape, boxes, numbered(mask.classes, truth.values or (0, 1)))
