"""Several estimates in one table, a column for each."""
