"""PASCAL metrics as pure functions."""
