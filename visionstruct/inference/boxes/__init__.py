"""Searches for the best box of a grid of cells."""
