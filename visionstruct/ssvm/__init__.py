"""Structured SVM solvers, kernels and worker pools. Nothing here knows about images."""
