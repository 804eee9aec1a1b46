"""The labelling or the box with the highest score, from raw scores. It knows no learning."""

from visionstruct.inference.decoding import alpha_expansion, best_box, graph_cut, viterbi
from visionstruct.inference.graphs import grid_edges

__all__ = ["alpha_expansion", "best_box", "graph_cut", "grid_edges", "viterbi"]
