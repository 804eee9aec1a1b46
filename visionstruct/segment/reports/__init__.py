"""The reports of `segment`. `comparison` counts each image's errors, for the report of a
foreground, of several classes or of objects.
"""
