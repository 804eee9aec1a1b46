"""Figure against ground, for every pixel."""
