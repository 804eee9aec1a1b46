"""The estimators that take images, and their model file."""
