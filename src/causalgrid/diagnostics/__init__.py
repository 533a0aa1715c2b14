"""Robustness checks, and calibration on the user's design."""
