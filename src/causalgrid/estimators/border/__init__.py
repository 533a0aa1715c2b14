"""Regression discontinuity at a border. docs/border.md has the formulas."""
