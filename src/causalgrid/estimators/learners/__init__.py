"""The regressions that a user can choose, in each cell or on rows."""
