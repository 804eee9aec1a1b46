"""The model file: its container, and how the records of earlier releases are read."""
