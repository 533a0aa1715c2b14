"""Readers of tables, vectors and rasters."""
