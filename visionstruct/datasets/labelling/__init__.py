"""What the labelling page stores in a folder, and reading that over any earlier labels."""
