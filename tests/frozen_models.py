"""Run this to freeze each recipe that has no model in tests/models yet."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy import ndimage
from segment_scenes import cells, dotted_cells, dotted_letters, fields
from tiny_data import estimator, examples, outputs

from visionstruct.datasets.demo.scenes import table_scenes
from visionstruct.localize import box_head_training
from visionstruct.localize.points import unet_map
from visionstruct.segment import pipelines

FOLDER = Path(__file__).with_name("models")


def coarse_pixels(image):
    return image[::4, ::4, 0].ravel() / 255


def colour_grid(image):
    return image[::2, ::2] / 255


def quadratic(a, b):
    return (a @ b.T + 1) ** 2


def deep(scenes, seed):
    """As a 12-bit camera with an offset and two channels would see them."""
    images, truths = scenes(seed=seed)
    return [np.atleast_3d(image)[..., [0, -1]] * np.uint16(12) + 300 for image in images], truths


def deep_grey(scenes, seed):
    images, truths = deep(scenes, seed)
    return [image[..., 0] for image in images], truths


def stroked_cells(seed):
    images, masks = cells(seed)
    rows = np.arange(len(masks[0]))[:, None] % 16 < 2
    return images, [((mask > 0) + np.uint8(1)) * rows for mask in masks]


def boxed_cells(seed):
    images, masks = cells(seed)
    found = map(ndimage.find_objects, masks)
    return images, [[(x.start, y.start, x.stop, y.stop) for y, x in some] for some in found]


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
    "localize-3": {"grid": 12},
    "localize-channels-2": {"grid": 12, "channels": "1,3"},
    "localize-reviewed-2": {"grid": 16, "mirror": True, "components": 2},
    "localize-whole-2": {"grid": 12, "layout": "whole", "channels": "1,3"},
    "localize-whole-3": {"grid": 12, "layout": "whole", "mirror": True},
    "classify-tags-2": {"tags": True, "features": coarse_pixels},
    "classify-resnet-2": {"features": "resnet18"},
    "classify-resnet-3": {"features": "resnet18"},
    "segment-2": {"grid": "auto", "mirror": True, "C": "auto"},
    "segment-deep-2": {"grid": "auto"},
    "segment-channels-2": {"channels": "2"},
    "segment-strokes-2": {"grid": "auto", "strokes": True},
    "segment-boxes-2": {"grid": "auto", "from_boxes": True},
    "segment-higher-order-2": {"higher_order": True},
    "segment-dinov2-2": {"features": "dinov2"},
    "segment-resnet-2": {"features": "resnet18"},
    "classify-deep-2": {},
    "localize-deep-2": {"grid": 12},
    "localize-dinov2-2": {"grid": 12, "features": "dinov2"},
    "localize-resnet-2": {"grid": 12, "features": "resnet18"},
    "segment-deep-3": {"grid": "full", "normalisation": "per-image"},
    "classify-own-3": {"features": coarse_pixels},
    "classify-own-4": {"features": coarse_pixels},
    "classify-4": {},
    "segment-4": {"grid": "auto"},
    "segment-deep-4": {"grid": "auto", "normalisation": "per-image"},
    "localize-4": {"grid": 12},
    "segment-5": {"grid": "auto"},
    "localize-reviewed-5": {"grid": 16, "mirror": True, "components": 2},
    "classify-5": {"mirror": True},
    "classify-own-6": {"features": coarse_pixels},
    "segment-6": {"grid": "auto"},
    "localize-points-6": {"grid": None, "counting": "peaks"},
    "localize-regions-6": {"grid": None, "counting": "regions"},
    "localize-unets-7": {"grid": None, "mirror": True},
}
SCENES = {
    "segment-classes-2": fields,
    "segment-tiles-2": cells,
    "localize-reviewed-2": partial(table_scenes, 40, (96, 72)),
    "localize-reviewed-5": partial(table_scenes, 40, (96, 72)),
    "segment-deep-2": partial(deep_grey, cells),
    "segment-deep-3": partial(deep_grey, cells),
    "segment-4": cells,
    "segment-5": cells,
    "segment-6": cells,
    "localize-points-6": dotted_cells,
    "localize-regions-6": dotted_cells,
    "localize-unets-7": dotted_letters,
    "segment-deep-4": partial(deep_grey, cells),
    "segment-channels-2": partial(deep, partial(examples, "segment")),
    "segment-strokes-2": stroked_cells,
    "segment-boxes-2": boxed_cells,
    "classify-deep-2": partial(deep_grey, partial(examples, "classify")),
    "localize-deep-2": partial(deep, partial(examples, "localize")),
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
    for kind in ("OBJECTS", "SCENES"):
        usual = getattr(pipelines, kind)
        setattr(pipelines, kind, replace(usual, network=usual.network._replace(hidden=(12,))))
    box_head_training.HIDDEN, unet_map.WIDTHS = (6, 12), (8, 8, 8)
    for name, options in RECIPES.items():
        if not (FOLDER / f"{name}.model").exists():
            freeze(name, options)
