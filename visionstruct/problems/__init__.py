"""Joint feature, loss and oracle for classes, grids and boxes."""
