"""True boxes and points, checked and converted to 0-based, half-open pixel coordinates.

`objects` checks one image's boxes, `sets` those of a whole split, and `points` adds what points
need.
"""
