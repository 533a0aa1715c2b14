"""Stochastic interventions on a pattern of events (Papadogeorgou et al., 2022)."""
