"""A results folder: which of its files are ours, which are current, and what may be deleted."""
