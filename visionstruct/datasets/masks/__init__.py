"""From mask files, strokes and shapes to a class for each pixel."""
