"""Searches for the best box of a grid of cells.

`branch_and_bound` is the search, for the objective in `goal`. `strip_search`, `histogram_search`
and `part_search` each give it a layout's bound. `part_scan` scores every placement instead, and
`nms` suppresses overlapping boxes.
"""
