"""From an image to a descriptor, or to a grid of descriptors."""
