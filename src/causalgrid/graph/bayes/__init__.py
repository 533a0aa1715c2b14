"""A whole graph as one Bayesian model."""
