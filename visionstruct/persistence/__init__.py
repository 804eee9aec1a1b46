"""Storing models and checkpoints, without pickle.

`archive` writes `@storable` dataclasses to a zip of JSON and arrays, through the atomic writes of
`files`. `upgrades` and `legacy` read what earlier releases stored. `compiled_cache` keeps numba's
machine code.
"""
