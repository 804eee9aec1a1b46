"""Inference: the labelling or the box with the highest score, from raw scores.

`decoding` checks the arguments of the public functions. `chains` is Viterbi, `cuts` graph cuts,
`expansion` alpha-expansion, `message_passing` the bound for general graphs, `regions` the choice
among nested regions, and `boxes` branch-and-bound. Nothing here learns.
"""

from visionstruct.inference.decoding import alpha_expansion, best_box, graph_cut, viterbi
from visionstruct.inference.graphs import grid_edges

__all__ = ["alpha_expansion", "best_box", "graph_cut", "grid_edges", "viterbi"]
