"""Image features: one descriptor of an image, or a grid of descriptors.

A `View` (`views`) is an image as training sees it. `classic` and `backbones` describe its patches,
and `descriptors` and `words` pool those, with the fitted maps of `encoders` and `mixture`. `cache`
keeps the results on disk. `network` and `unet` train small networks, and `basins` builds the
regions that objects are chosen from.
"""
