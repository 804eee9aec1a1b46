"""The settings of a site classifier."""

from dataclasses import dataclass
from typing import Literal

from visionstruct.sites.filters import LEVELS
from visionstruct.sites.network import Hyperparameters


@dataclass(frozen=True)
class SiteSettings:
    network: Hyperparameters | None  # None: histogram features, with no classifier
    scene_features: bool = False  # textures, orientations and colour models of the whole picture
    # Whether to use position; with two values, a trial decides.
    positions: tuple[bool, ...] = (False,)
    gist: bool = False
    ensemble: bool = False  # average the folds' networks, which a small picture can afford
    cross_fit: bool = True  # whether the SVM learns from out-of-fold logits
    mirror: bool = False  # useful only with scene features, since the filters are symmetric
    filter_levels: int = LEVELS
    token_features: int = 128
    colour: Literal["any", "most", "never"] = "any"  # colour is read if this many images have it
    sparse: bool = False  # whether only a few pixels are labelled
