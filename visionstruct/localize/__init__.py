"""Scored boxes around objects."""
