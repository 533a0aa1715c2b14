"""A panel or a table that the user has already made."""
