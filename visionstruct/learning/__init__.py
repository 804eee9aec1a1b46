"""The training and prediction that the three apps share.

`estimator` and `fitted` are their base classes. An app turns its images into `examples`, and its
`learner` poses a problem, which `tuner` solves, with the `search` for C. `workspace` holds the
workers and the cache. `preprocessing` corrects exposure, and `task` and `editor` are all that the
command line and the page know of an app.
"""
