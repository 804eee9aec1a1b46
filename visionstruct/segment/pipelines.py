"""The kinds of segmenter. One is chosen once, and every step of training reads its settings.

An image is seen either whole or in tiles. One pipeline cannot serve both as well: a detail network
on a whole image's logits loses IoU on objects and scenes, and doubles the time on thin figures.
"""

import math
from dataclasses import dataclass, replace

from visionstruct.segment.options import SegmentOptions
from visionstruct.sites.network import Hyperparameters
from visionstruct.sites.resolution import Resolution
from visionstruct.sites.settings import SiteSettings


@dataclass(frozen=True)
class Pipeline(SiteSettings):
    """The settings of the site classifier, and those of the structured SVM."""

    complete: bool = False  # whether masks must first be completed from strokes or boxes
    usual_C: float = 1000.0
    largest_C: float = math.inf
    class_weight: float | None = None  # None to choose it on held-out images
    site_share: float = 1.0  # the share of the SVM's budget of sites to use

    @property
    def classifier(self) -> str:
        """A cache key for the settings that the site classifier depends on."""
        return repr(replace(self, usual_C=0, largest_C=0, class_weight=0, site_share=0))


# A whole image has many features and overfits easily, so it gets strong regularisation, and more
# with many classes. A tile's network is narrow, since it runs on every pixel of large images.
OBJECTS = Pipeline(
    Hyperparameters((128, 64), stages=2, sites=200_000, epochs=5, dropout=0.1, decay=0.4),
    scene_features=True,
    positions=(False, True),
    ensemble=True,
    mirror=True,
)
SCENES = replace(
    OBJECTS,
    network=Hyperparameters((128, 64), stages=2, sites=200_000, epochs=5, dropout=0.1, decay=0.5),
    gist=True,
    site_share=0.5,  # alpha-expansion is slow
)
TILES = Pipeline(
    Hyperparameters((48, 24), stages=2, sites=400_000, epochs=6, dropout=0.02, decay=0.1),
)
# A thin figure is mostly outline, where masks are least exact, so more training fits their errors.
THIN = replace(
    TILES,
    network=Hyperparameters((32, 16), stages=2, sites=400_000, epochs=2, dropout=0.02, decay=0.1),
)
# A large C, since the features are small.
HISTOGRAMS = Pipeline(None, mirror=True, usual_C=10_000.0)

STROKE_SITES = 30_000  # the sites to train on; masks completed from strokes gain nothing from more
WHOLE_FROM_STROKES = Hyperparameters((32,), 1, STROKE_SITES, epochs=1, dropout=0.15, decay=1.0)
TILES_FROM_STROKES = Hyperparameters((48, 24), 1, STROKE_SITES, epochs=1, dropout=0.02, decay=0.1)
COMPLETED_C = 0.1  # scales C for completed masks, whose errors a large C would fit
COMPLETED_MISS = 3.0  # the figure's weight from strokes, since completion loses thin parts


def choose_pipeline(
    options: SegmentOptions,
    resolution: Resolution,
    classes: int,
    histograms: bool,
    backbone: bool,
    thin: bool = False,
) -> Pipeline:
    whole = resolution.object_centric
    pipeline = HISTOGRAMS if histograms else THIN if thin else TILES
    if whole and not histograms:
        pipeline = OBJECTS if classes == 2 else SCENES
    if options.strokes or options.from_boxes:
        C = COMPLETED_C * pipeline.usual_C
        pipeline = replace(pipeline, complete=True, usual_C=C, largest_C=C)
    if options.strokes:
        pipeline = _for_strokes(pipeline, whole, classes, backbone)
    if options.position != "auto":
        pipeline = replace(pipeline, positions=(options.position == "yes",))
    if options.figure_weight != "auto":
        pipeline = replace(pipeline, class_weight=None)
    if options.loss != "weighted":
        plain = 1 if options.loss == "balanced" or classes == 2 else 0
        pipeline = replace(pipeline, class_weight=plain)
    return replace(pipeline, mirror=pipeline.mirror and options.mirror)


def _for_strokes(pipeline: Pipeline, whole: bool, classes: int, backbone: bool) -> Pipeline:
    """Adapt a pipeline to strokes.

    It is quick, since the user is waiting, and searches nothing, since strokes show no true IoU.
    """
    pipeline = replace(
        pipeline,
        positions=(False,),
        colour="most",  # among a few grey images, colour identifies the image and not the class
        sparse=True,
    )
    if not whole:
        return replace(
            pipeline,
            network=pipeline.network and TILES_FROM_STROKES,
            # Among a few images, an unusual one gets useless out-of-fold logits, and the SVM then
            # learns to ignore all logits.
            cross_fit=False,
            class_weight=0 if classes > 2 else 1,
            site_share=0.16,
        )
    pipeline = replace(
        pipeline,
        network=pipeline.network and WHOLE_FROM_STROKES,
        class_weight=0 if classes > 2 else COMPLETED_MISS,
        site_share=0.5,  # more than for tiles, so one badly completed image cannot dominate
    )
    if backbone:  # the backbone's features suffice, and the others would overfit
        return replace(
            pipeline, scene_features=False, colour="never", filter_levels=3, token_features=32
        )
    return pipeline
