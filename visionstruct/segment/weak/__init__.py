"""Learning from strokes or boxes. `truth` turns them into partial masks, `completion` fills those
in, and `training` runs the steps.
"""
