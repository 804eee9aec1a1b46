"""Structured hinge losses and their decoders, for batches of torch tensors.

A hinge is the batch's mean of max_y [Δ(labels, y) + score(y)] − score(labels). The maximiser is
found on the CPU without gradients, and torch then computes its score.
"""

from importlib.util import find_spec

if not find_spec("torch"):
    raise ImportError('visionstruct.nn needs torch: pip install ".[deep]" in the source folder')

from visionstruct.nn.boxes import box_decode, box_hinge
from visionstruct.nn.chains import chain_decode, chain_hinge
from visionstruct.nn.graphs import graph_decode, graph_hinge, grid_decode, grid_hinge

__all__ = [
    "box_decode",
    "box_hinge",
    "chain_decode",
    "chain_hinge",
    "graph_decode",
    "graph_hinge",
    "grid_decode",
    "grid_hinge",
]
