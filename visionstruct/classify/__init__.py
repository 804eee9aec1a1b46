"""Image classification and tagging, by a Crammer-Singer multiclass SVM.

`estimator` is the public `Classifier`. `learner` poses its problem on image descriptors, `solvers`
solves that, and `predictor` is what a model file holds. `tagger` does the same for tags.
`abstention` and `doubts` use the held-out scores. `task`, `commands`, `editor` and the reports
connect the app to the command line and the page. `crammer_singer` is the estimator for arrays.
"""
