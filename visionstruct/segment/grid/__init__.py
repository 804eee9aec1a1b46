"""Choosing the grid of sites, and cutting the images and their masks into windows of it."""
