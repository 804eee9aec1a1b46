"""What needs all the apps: their list, and opening a model file of any of them."""
