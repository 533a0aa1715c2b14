"""Raster files and their dates."""
