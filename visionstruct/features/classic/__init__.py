"""Gradient and colour descriptors, which need no pretrained network.

Stored models call these functions, so what they compute is fixed: `tests/models/functions-1.npz`
holds their released outputs. A better descriptor is a new function beside the old one.
"""
