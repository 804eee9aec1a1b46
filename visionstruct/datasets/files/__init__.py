"""Finding, pairing and reading a data set's files, and writing beside them."""
