"""Estimators. They take arrays, and supply scores to `inference`."""
