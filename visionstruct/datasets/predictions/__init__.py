"""Prediction files: written for other tools, and read back from any tool for scoring."""
