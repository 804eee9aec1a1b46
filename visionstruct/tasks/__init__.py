"""What needs all three apps: their list (`registry`), and opening any model file (`loading`)."""
