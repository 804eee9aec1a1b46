"""Graph cuts and box searches: arrays in, arrays out."""
