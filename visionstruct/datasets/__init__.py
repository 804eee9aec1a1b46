"""Readers and writers of images, masks and annotations."""
