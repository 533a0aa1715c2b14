"""One analysis, from the panel to its summary."""
