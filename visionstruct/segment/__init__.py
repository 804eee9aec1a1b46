"""Figure against ground, or one of several classes, for every pixel."""
