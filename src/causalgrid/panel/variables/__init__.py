"""A module for each kind of variable."""
