"""A module for each kind of analysis: its fit, checks and summary."""
