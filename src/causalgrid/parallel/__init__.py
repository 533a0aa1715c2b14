"""Passes over a panel's cells: in chunks, on Dask, out of core, and resumable."""
