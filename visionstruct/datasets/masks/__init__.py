"""Turn mask files, strokes and shapes into a class for each pixel.

`values` reads a file, `survey` lists what all the files hold, and `convention` decides what those
values mean. `sets` does this for a split, and gives each image a `Mask`. `shapes` and `regions`
draw polygons and run lengths.
"""
