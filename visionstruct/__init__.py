"""Structured SVMs for computer vision. Names import on first use, so the command starts fast."""

__version__ = "0.1.0"
