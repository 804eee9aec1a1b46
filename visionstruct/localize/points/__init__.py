"""Finding and counting objects that are labelled with one point each.

`density` learns a map with a blob on each point. `counting` turns a map into scored points, in one
of three ways. `training` chooses the way on held-out images, and `report` scores the points.
"""
