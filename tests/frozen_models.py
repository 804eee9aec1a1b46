"""Run this to freeze each recipe that has no model in tests/models yet."""

from functools import partial
from pathlib import Path

import numpy as np
from segment_scenes import cells, fields
from tiny_data import estimator, examples, outputs

from visionstruct.datasets.scenes import table_scenes
from visionstruct.localize import reviewer_training
from visionstruct.segment.classifier import cross_fitting

FOLDER = Path(__file__).with_name("models")


def coarse_pixels(image):
    return image[::4, ::4, 0].ravel() / 255


def colour_grid(image):
    return image[::2, ::2] / 255


def quadratic(a, b):
    return (a @ b.T + 1) ** 2


OWN = coarse_pixels, colour_grid, quadratic
RECIPES = {
    "classify-2": {},
    "classify-histograms-2": {"histograms": True, "C": 1e5},
    "classify-own-2": {"features": coarse_pixels, "kernel": quadratic},
    "classify-dinov2-2": {"features": "dinov2"},
    "segment-histograms-2": {"histograms": True, "grid": 12, "C": 1e4},
    "segment-classes-2": {"classes": "all", "grid": 12},
    "segment-tiles-2": {"grid": "full"},
    "localize-2": {"grid": 12},
    "localize-channels-2": {"grid": 12, "channels": "1,3"},
    "localize-reviewed-2": {"grid": 16, "mirror": True, "components": 2},
    "localize-whole-2": {"grid": 12, "layout": "whole", "channels": "1,3"},
    "classify-tags-2": {"tags": True, "features": coarse_pixels},
    "classify-resnet-2": {"features": "resnet18"},
}
SCENES = {
    "segment-classes-2": fields,
    "segment-tiles-2": cells,
    "localize-reviewed-2": partial(table_scenes, 40, (96, 72)),
}


def freeze(name, options):
    task = name.partition("-")[0]
    model = estimator(task, **{"mirror": False, **options})
    model._patches = 4  # keeps DINOv2 quick
    scenes = SCENES.get(name, partial(examples, task))
    model.fit(*scenes(seed=0)).save(FOLDER / f"{name}.model")
    images = np.array(scenes(seed=1)[0][:2])
    np.savez_compressed(FOLDER / f"{name}.npz", images=images, outputs=outputs(model, images))


if __name__ == "__main__":
    # Narrow networks keep the files small.
    cross_fitting.CLASSES_RECIPE = cross_fitting.CLASSES_RECIPE._replace(hidden=(12,))
    reviewer_training.HIDDEN = (12,)
    for name, options in RECIPES.items():
        if not (FOLDER / f"{name}.model").exists():
            freeze(name, options)
