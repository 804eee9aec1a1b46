"""A module for each data format. Its `find` lists a folder's images and where their truth is."""
