"""Gradient and colour descriptors, which need no pretrained network."""
