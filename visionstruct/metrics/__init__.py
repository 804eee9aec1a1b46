"""PASCAL metrics and their intervals, as pure functions.

`classification`, `tags`, `segmentation`, `objects` and `detection` score each task, with the
average precision of `ranking`. `baselines` and `bootstrap` put a figure in context. `operating` and
`screening` choose thresholds, and `totals` estimates a total from a sample.
"""
