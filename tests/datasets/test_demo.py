import runpy
from pathlib import Path

import numpy as np
import pytest

from visionstruct.datasets.demo import digit_images, horse_scenes, table_scenes, write_demo_data
from visionstruct.datasets.inspection import inspect_data

from .builders import load

COUNT = 8
GENERATORS = {"classify": digit_images, "segment": horse_scenes, "localize": table_scenes}
LAYOUTS = {
    "classify-folders": "a folder per class",
    "segment-folders": "images with masks",
    "segment-voc": "VOC segmentation",
    "segment-coco": "COCO",
    "localize-voc": "VOC",
    "localize-coco": "COCO",
    "localize-yolo": "YOLO",
    "localize-darknet": "YOLO",
}


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    out = tmp_path_factory.mktemp("samples")
    script = runpy.run_path(str(Path(__file__).parents[2] / "datasets" / "make_samples.py"))
    script["write_samples"](out, COUNT)
    assert {folder.name for folder in out.iterdir()} == set(LAYOUTS)
    return out


@pytest.mark.parametrize("folder", LAYOUTS)
def test_each_layout_loads_back_to_the_same_truth(samples, folder):
    task = folder.partition("-")[0]
    images, truths = GENERATORS[task](COUNT)
    for split, expected in {"train": [0, 1, 2, 4, 5, 6], "test": [3, 7]}.items():
        dataset = load(task, samples / folder, split)
        assert dataset.layout == LAYOUTS[folder]
        assert [int(Path(sample.image.name).stem) for sample in dataset.samples] == expected
        for sample, n in zip(dataset.samples, expected, strict=True):
            assert (sample.image.read() == np.atleast_3d(images[n])).all()
            if task == "classify":
                assert sample.label == truths[n]
            elif task == "segment":
                np.testing.assert_array_equal(sample.mask.read(), truths[n])
            else:
                assert sample.objects.labels == truths[n].labels
                np.testing.assert_allclose(sample.objects.boxes, truths[n].boxes, atol=1e-3)


@pytest.mark.slow
def test_the_demo_data_is_clean(tmp_path):
    counts = {}
    for task, folder in write_demo_data(tmp_path).items():
        found = inspect_data(task, folder)
        assert not (found.notes or found.unusable or found.duplicates or found.missing_classes)
        counts[task] = [len(dataset.samples) for dataset in found.datasets]
    assert counts == {"classify": [300, 100], "segment": [40, 16], "localize": [60, 24]}


@pytest.mark.parametrize("generate", GENERATORS.values())
@pytest.mark.parametrize("size", [(24, 16), (50, 70)])
def test_generators_follow_their_size_and_seed(generate, size):
    first, again, other = (generate(3, size, seed)[0] for seed in (1, 1, 2))
    assert first[0].shape[1::-1] == size
    assert np.array_equal(first, again) and not np.array_equal(first, other)
