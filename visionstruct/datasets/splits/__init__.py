"""Divide images into splits, without leaking a copy from one into another.

`lists` reads the data's own splits. `likeness` and `near_copies` find copies, `groups` keeps them
together, and `subsets` makes a hold-out.
"""
