"""The structured SVM over the grid.

`features` and `patches` hold the site classifier's out-of-fold logits, `terms` makes unary and
pairwise features of them, and `learner` fits the `grid_model`, with `class_weights`.
"""
