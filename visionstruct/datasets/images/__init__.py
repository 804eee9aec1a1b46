"""Decode image files into pixels.

`opening` reads a header into the `ImageSource` of `source`, which decodes on demand, through
`rasters`, `tiff` or `video`. `planes` reduces stacks. `ranges` learns the `intensities` that scale
deep channels, and `calibration` holds the pixel size.
"""
