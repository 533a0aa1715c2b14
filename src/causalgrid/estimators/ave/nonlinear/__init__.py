"""Dose-response curves: what each cell fits beyond its line, and how that is averaged."""
