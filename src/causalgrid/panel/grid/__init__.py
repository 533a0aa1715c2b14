"""A study's cells."""
