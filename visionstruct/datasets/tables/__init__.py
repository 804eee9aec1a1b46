"""CSV files. `sheets` reads and writes any table; `class_files` and `tags` parse two kinds."""
