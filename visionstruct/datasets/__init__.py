"""Reading images and labels, and writing predictions.

`loading` opens a folder: `files` lists it, a module of `formats` says where each image's labels
are, and `data` reads and checks a split, through `images`, `masks`, `boxes` and `tables`. The
result is a `Dataset` of `records`. `splits` holds images out, `predictions` writes and reads
results, and `labelling` stores the page's labels.
"""
