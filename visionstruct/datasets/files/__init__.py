"""Finding, pairing and reading a data set's files, and writing beside them.

`tree` and `zips` list the files, `names` and `pairing` match labels to images, and `left_out`
reports the rest. `text` parses them. `outputs` keeps `predict` from overwriting a user's files.
"""
