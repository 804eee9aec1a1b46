"""Completing masks of which only strokes or boxes were drawn."""
