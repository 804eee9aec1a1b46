"""Segmentation, by a structured SVM on a grid, with Hamming loss and graph cuts.

`estimator` is the public `Segmenter`. `training` follows a `plan`: it cuts windows (`grid`),
completes strokes and boxes (`weak`), trains the site classifier, and fits the SVM (`structured`).
`predictor` labels new images, `splitting` separates their objects, and `corrections` applies
strokes.
"""
