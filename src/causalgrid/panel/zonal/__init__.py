"""Zonal statistics: the pixels of rasters, cell by cell."""
