"""Object localization, by latent structured SVMs with the area-overlap loss.

`estimator` is the public `Localizer`. `training` fits the default templates of parts, which
`detector` predicts with. `whole_learner` and `whole_predictor` are the layout that kernels use, and
`points` learns from dots. `calibration` and `thresholds` turn scores into counts.
docs/architecture.md lists each step's module.
"""
