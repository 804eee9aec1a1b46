"""What shapes a site classifier."""

from dataclasses import dataclass
from typing import Literal

from visionstruct.sites.filters import LEVELS
from visionstruct.sites.network import Hyperparameters


@dataclass(frozen=True)
class SiteSettings:
    network: Hyperparameters | None  # None: histogram features, with no classifier
    scene_features: bool = False  # textures, orientations and colour models of the whole picture
    positions: tuple[bool, ...] = (False,)  # whether those include the place; two are compared
    gist: bool = False
    ensemble: bool = False  # average the folds' networks, which a small picture can afford
    cross_fit: bool = True  # whether the SVM learns from out-of-fold logits
    mirror: bool = False  # the filters alone see no difference
    filter_levels: int = LEVELS
    token_features: int = 128
    colour: Literal["any", "most", "never"] = "any"  # how many images must have it, to be read
    sparse: bool = False  # whether only a few pixels are labelled
