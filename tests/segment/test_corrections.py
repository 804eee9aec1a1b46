from itertools import product

import numpy as np
import pytest
from frozen_models import FOLDER
from PIL import Image
from scipy import ndimage, sparse
from segment_scenes import cells
from tiny_data import TASKS, Notes, estimator, examples, fitted

from visionstruct import load
from visionstruct.datasets.images.opening import as_image
from visionstruct.errors import DataError
from visionstruct.features.network import AdamW
from visionstruct.features.views import View
from visionstruct.segment import corrections
from visionstruct.segment.corrections import Mendable
from visionstruct.sites.cross_fitting import CrossFitting


def test_geodesic_distances_are_dijkstras_on_a_gentle_slope():
    planes = ndimage.gaussian_filter(np.random.default_rng(0).normal(0, 4, (9, 11, 2)), (2, 2, 0))
    places, sources = list(np.ndindex(9, 11)), np.zeros((9, 11), bool)
    sources[2, 3] = True
    lengths = np.zeros((99, 99))
    for (i, a), (j, b) in product(enumerate(places), repeat=2):
        if np.abs(np.subtract(a, b)).max() == 1:
            lengths[i, j] = np.hypot(*np.subtract(a, b)) + np.linalg.norm(planes[a] - planes[b])
    expected = sparse.csgraph.dijkstra(lengths, indices=25).reshape(9, 11)
    assert corrections._geodesic(np.float32(planes), sources) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("left", [20, 180])  # the second lies across two blocks
def test_a_dab_mends_its_whole_region_and_nothing_else(left):
    truth, missed = np.zeros((60, 400), np.uint8), np.s_[20:40, left : left + 20]
    truth[missed], truth[20:40, 300:320] = 2, 1
    picture = np.uint8(60 + 60 * truth + np.random.default_rng(0).normal(0, 2, truth.shape))
    labels, strokes = truth.copy(), np.full(truth.shape, -1, np.int16)
    labels[missed], strokes[29:32, left + 9 : left + 12] = 0, 2
    found = Mendable(View(as_image(picture)), labels, 0 * labels, 1, False).mended(strokes)
    assert np.sum(found != truth) < 0.15 * 400
    assert np.array_equal(found[:, 280:], truth[:, 280:])


def test_a_dab_overrules_what_is_as_sure_as_its_own_place_and_no_more():
    truth, strokes = np.zeros((64, 64), np.uint8), np.full((64, 64), -1, np.int16)
    truth[22:42, 22:42], strokes[31:34, 31:34] = 1, 1

    def mended(picture, margins):
        view = View(as_image(np.uint8(picture + np.random.default_rng(0).normal(0, 2, (64, 64)))))
        return Mendable(view, 0 * truth, np.uint8(margins), 1, True).mended(strokes)

    surely_missed = mended(60 + 90 * truth, np.full((64, 64), 150))
    assert np.sum(surely_missed != truth) < 40
    doubted_on_a_plain_picture = mended(np.full((64, 64), 90), 150 - 140 * truth)
    assert doubted_on_a_plain_picture[truth == 0].sum() < 40


@pytest.mark.parametrize("name", ["segment-1", "segment-2", "segment-classes-2", "segment-tiles-2"])
def test_any_model_obeys_every_stroke(name):
    model, images = (
        load(FOLDER / f"{name}.model"),
        list(np.load(FOLDER / f"{name}.npz")["images"][:2]),
    )
    values, plain = np.array(getattr(model, "class_values_", (0, 1))), model.predict(images)
    random = np.random.default_rng(0)
    strokes = random.integers(1, len(values) + 1, plain[0].shape) * (
        random.random(plain[0].shape) < 0.01
    )
    mended, other = model.predict(images, strokes=[strokes, None])
    assert np.array_equal(mended[strokes > 0], values[strokes[strokes > 0] - 1])
    assert np.array_equal(other, plain[1])
    agreeing = (np.argsort(values)[np.searchsorted(np.sort(values), other)] + 1) * (strokes > 0)
    assert np.array_equal(model.predict(images[1:], [agreeing])[0], other)
    for wrong, message in [
        ([strokes * 9], "0 is unpainted, 1 is"),
        ([strokes[1:]], "size"),
        ([], "for 0"),
    ]:
        with pytest.raises(DataError, match=message):
            model.predict(images[:1], wrong)


def test_two_dabs_split_an_object_and_one_stroke_joins_two():
    model, ((image,), (truth,)) = load(FOLDER / "segment-tiles-2.model"), cells(1, 1)
    (before,), strokes = model.predict_objects([image]), np.zeros_like(truth)
    x, y = before.centres[0].astype(int)
    strokes[y, [x - 3, x + 3]] = 2
    (split,) = model.predict_objects([image], strokes=[strokes])
    assert len(split.labels) == len(before.labels) + 1
    assert split.numbers[y, x - 3] != split.numbers[y, x + 3]
    regions = ndimage.label(before.numbers > 0)[0]
    pair = next(n for n in range(1, 99) if len(np.unique(before.numbers[regions == n])) == 2)
    (joined,) = model.predict_objects([image], strokes=[2 * (regions == pair)])
    assert len(joined.labels) == len(before.labels) - 1


def test_the_command_takes_a_folder_of_strokes(command, tmp_path):
    image, strokes = examples("segment")[0][0], np.zeros((48, 64), np.uint8)
    strokes[:3, :3] = 2
    for folder, picture in ("images", image), ("strokes", strokes):
        (tmp_path / folder).mkdir()
        Image.fromarray(picture).save(tmp_path / folder / "a.png")
    line = (
        "segment",
        "predict",
        FOLDER / "segment-2.model",
        tmp_path / "images",
        "--out",
        tmp_path / "o",
    )
    assert command(*line, "--strokes", tmp_path / "strokes").status == 0
    expected = load(FOLDER / "segment-2.model").predict([image], [strokes])[0]
    assert np.array_equal(np.array(Image.open(tmp_path / "o/masks/a.png")) > 0, expected)
    assert "named after" in command(*line, "--strokes", FOLDER).err


def test_dabs_in_touching_cells_teach_how_to_split_them():
    images, masks = cells()
    strokes = [np.uint8(~ndimage.binary_dilation(mask, iterations=3)) for mask in masks]
    for own, mask in zip(strokes, masks, strict=True):
        own[np.arange(len(own)) % 6 > 0] = 0
        for y, x in np.int_(ndimage.center_of_mass(mask, mask, np.unique(mask)[1:])):
            own[y - 2 : y + 3, x - 2 : x + 3] = 2
    model = estimator("segment", strokes=True, grid="full", C="auto").fit(images, strokes)
    assert model.score_objects(*cells(1))["object_f1"] > 0.8


def test_many_whole_masks_beside_strokes_get_the_usual_classifier():
    images, masks = examples("segment")
    rows = np.arange(48)[:, None] % 12 == 0
    labels = [
        *(mask > 0 for mask in masks[:9]),
        *((mask + np.uint8(1)) * rows for mask in masks[9:]),
    ]
    model = estimator("segment", strokes=True, mirror=False).fit(images, labels)
    assert len(model._model.predictor.describer.stages) == 2
    assert model.score(*examples("segment", 1)) > 0.6


@pytest.mark.slow
@pytest.mark.parametrize("task", TASKS)
def test_a_warm_start_keeps_its_features_and_its_C_until_the_images_double(task):
    (images, truths), model = examples(task), fitted(task)
    more, theirs = examples(task, 1)
    model.set_params(warm_start=True, progress=Notes())
    extractor = {"classify": "extractor", "localize": "cells", "segment": "describer"}[task]

    def features():
        found = getattr(model._model.predictor, extractor)
        return getattr(found, "features", found) if task == "segment" else found

    first, score = features(), model.score(more[3:], theirs[3:])
    model.fit([*images, *more[:3]], [*truths, *theirs[:3]])
    assert features() is first
    assert model.training_.images == len(images) + 3
    assert model.score(more[3:], theirs[3:]) > score - 0.1
    options = model._model.options
    assert model._earlier(list(map(as_image, images)), options)
    assert not model._earlier(list(map(as_image, [*images, *images])), options)
    assert not model._earlier(list(map(as_image, images)), options | {"seed": 1})


@pytest.mark.parametrize("task", TASKS)
def test_an_unlike_image_is_to_be_labelled_before_known_ones(task):
    known = examples(task)[0][:4]
    odd = np.zeros_like(known[0])
    odd[::2] = 255
    order = fitted(task).label_order([*known, odd])
    assert (order[0], sorted(order)) == (4, [0, 1, 2, 3, 4])


def test_a_refit_from_strokes_takes_fewer_steps_to_as_good_a_model(monkeypatch):
    images, masks = cells()
    strokes = [(1 + (mask > 0)) * (np.arange(len(mask))[:, None] % 8 == 0) for mask in masks]
    model = estimator("segment", strokes=True, grid="full", warm_start=True)
    take, fit, steps, scores = AdamW.take, CrossFitting.fit, [], []

    def counted(*given, **named):
        """Only the site classifier goes on from the last model; the completion starts afresh."""
        with monkeypatch.context() as patch:
            patch.setattr(AdamW, "take", lambda *own: steps.append(len(scores)) or take(*own))
            return fit(*given, **named)

    monkeypatch.setattr(CrossFitting, "fit", counted)
    for count in 5, 6:
        scores.append(model.fit(images[:count], strokes[:count]).score(*cells(1)))
    assert steps.count(1) < 0.8 * steps.count(0)
    assert scores[1] > max(scores[0] - 0.02, 0.8)


@pytest.mark.slow
def test_a_region_that_a_mask_lacks_is_marked_among_the_doubts():
    images, masks = cells()
    wrong = masks[0] * (np.arange(96) >= 32)
    model = estimator("segment", grid="full").fit(images, [wrong, *masks[1:]])
    (x0, y0, x1, y1), name = model.doubts_[0].box, as_image(images[0]).digest
    assert model.doubts_[0].digest == name
    assert x1 <= 33 and masks[0][int(y0) : int(y1), int(x0) : int(x1)].mean() > 0.5
