"""Difference in differences, for a treatment that goes from 0 to 1 and stays."""
