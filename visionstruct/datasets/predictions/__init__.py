"""Write prediction files for other tools, and read any tool's for scoring.

There is a module for each kind of file. `naming` matches a file's image names to a data set's, and
`draws` holds the random sample that `total` uses.
"""
