"""What training chooses from the data is announced, stored, and open to an option."""

import numpy as np
import pytest
from segment_scenes import cells, cracks
from tiny_data import Notes, estimator, examples

from visionstruct import load
from visionstruct.errors import OptionError
from visionstruct.localize.training import _Rounds
from visionstruct.options import declared

pytestmark = pytest.mark.slow


def choices(model):
    return {decision.subject: decision.choice for decision in model.training_.plan}


@pytest.mark.parametrize("task", ["classify", "segment", "localize"])
def test_the_plan_is_announced_and_stored_and_names_real_options(task, tmp_path):
    notes = Notes()
    model = estimator(task, progress=notes, mirror=True).fit(*examples(task))
    plan = model.training_.plan
    assert plan and set(map(str, plan)) <= set(notes.lines)
    assert {one.option.removeprefix("no_") for one in plan} <= set(declared(type(model)))
    model.save(tmp_path / "model")
    assert load(tmp_path / "model").training_.plan == plan


def test_a_thin_figure_gets_the_small_network_unless_told_otherwise():
    def trained(scenes, **options):
        images, masks = scenes()
        model = estimator("segment", grid="full", **options).fit(images[:3], masks[:3])
        network = model._model.predictor.describer.stages[0][0]
        return choices(model).get("Site classifier"), len(network.layers[0].offset)

    assert trained(cracks) == ("small", 32)
    assert trained(cells) == ("large", 48)
    assert trained(cells, network="small") == (None, 32)


def test_a_larger_figure_weight_finds_more_figure():
    random = np.random.default_rng(0)
    masks = [np.kron(random.random((8, 8)) < 0.2, np.ones((4, 4))) > 0 for _ in range(8)]
    images = [(100 + 20 * m + random.normal(0, 25, m.shape)).astype(np.uint8) for m in masks]
    shares = []
    for weight in 1, 5:
        model = estimator("segment", grid="full", figure_weight=weight, network="small")
        shares.append(np.mean(model.fit(images, masks).predict(images)))
        assert "Foreground class weight" not in choices(model)
    assert shares[1] > 1.3 * shares[0] > 0


def test_position_and_rotation_can_be_asked_for(monkeypatch):
    segmenter = estimator("segment", position="yes").fit(*examples("segment"))
    assert segmenter._model.predictor.describer.features.scene.position
    assert "Position in the image" not in choices(segmenter)
    begin, symmetries = _Rounds.begin, []
    monkeypatch.setattr(_Rounds, "begin", lambda *a: symmetries.append(a[1]) or begin(*a))
    localizer = estimator("localize", rotate="yes", mirror=True).fit(*examples("localize"))
    assert symmetries == [8]
    assert "Rotated copies" not in choices(localizer)


@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("segment", {"figure_weight": 2, "loss": "hamming"}),
        ("segment", {"figure_weight": 2, "classes": "all"}),
        ("localize", {"rotate": "yes", "mirror": False}),
    ],
)
def test_an_override_that_could_have_no_effect_is_refused(task, options):
    with pytest.raises(OptionError, match="need"):
        estimator(task, **options).check_options()
