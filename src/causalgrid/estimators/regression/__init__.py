"""Pooled regression with any fixed effects: least squares, instruments and Poisson."""
