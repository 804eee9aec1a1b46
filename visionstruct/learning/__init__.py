"""What the three apps share: options, examples, choosing C, checkpoints and progress."""
