"""CSV files, and the small tables of classes and tags."""
