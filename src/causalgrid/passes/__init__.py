"""Passes over a panel's cells: in chunks, on Dask, and kept for a run that resumes."""
