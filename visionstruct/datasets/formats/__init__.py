"""Finding what belongs together in a folder: images, their truth and their splits."""
