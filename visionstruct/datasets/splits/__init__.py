"""The data's own splits, groups of images, and the subsets that are made from them."""
