"""Prediction files: written for other tools, and read back from any tool for scoring.

There is a module for each kind of file. `naming` matches a file's image names to a data set's, and
`draws` holds the random sample that `total` uses.
"""
