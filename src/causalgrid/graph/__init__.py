"""Causal graphs: what they identify, and the models that they describe."""
