"""Choosing the grid of sites, and cutting the images into windows of it.

`survey` measures what each grid loses of the masks, and `trial` compares grids in a short trial.
`truth` and `windows` make the examples, and `variation` adds altered copies to a small set.
"""
