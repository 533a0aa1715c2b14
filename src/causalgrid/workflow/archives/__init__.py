"""A finished study as one file, and the rerun that verifies it."""
