"""The reports, tables and galleries of `segment`."""
