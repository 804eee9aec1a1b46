"""Structured SVM solvers, kernels and worker pools. Nothing here knows about images.

`estimator` is the public `StructuredSVM`, and `problem` the protocol that it trains. `solve`
alternates the oracle, which runs on the shards of `training_set`, with a `master`: `n_slack`,
`one_slack`, `kernel_dual`, `frank_wolfe` or `coordinate`. `cccp` adds latent variables.
docs/architecture.md says which module solves which QP.
"""
