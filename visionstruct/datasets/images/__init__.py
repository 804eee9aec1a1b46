"""From a file to pixels: decoding, channels, ranges and exposure."""
